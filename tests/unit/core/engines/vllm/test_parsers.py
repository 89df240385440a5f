"""The parsers of tool calls and of thinking, as the spec or the chat template chooses them."""

import pytest

from cpuinfer.api.reasons import Problem
from support.checkpoints import checkpoint
from support.shapes import TINY, altered, listing, rendered, vllm

PLAIN = "{% for message in messages %}{{ message.content }}{% endfor %}"
TOOLS = "{{ tools | tojson }}"
JSON_CALLS = TOOLS + r"""{{ "<tool_call>\n{\"name\": ..." }}"""
XML_CALLS = TOOLS + r"{{ '<tool_call>\n<function=' }}"
SWITCHED = r"{% if enable_thinking is defined and enable_thinking is false %}{{ '<think>\n\n</think>' }}{% endif %}"
OPENED = "{%- if add_generation_prompt %}\n    {{- 'assistant\\n<think>\\n' }}\n{%- endif %}"
DEEPSEEK = "{% if add_generation_prompt and not after_tool %}{{'<\uff5cAssistant\uff5c><think>\\n'}}{% endif %}"
OPTIONAL = r"{% if add_generation_prompt %}{% if enable_thinking is true %}{{ '<think>\n' }}{% endif %}{% endif %}"


def with_template(template, model_type="qwen3"):
    return checkpoint(altered(TINY, model_type=model_type), {"tokenizer_config.json": {"chat_template": template}})


def arguments(shape, word, **spec):
    return [argument for argument in vllm(rendered(shape, **spec).template)["args"] if word in argument]


def notes(shape, **spec):
    return " ".join(rendered(shape, **spec).plan.notes)


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        (JSON_CALLS, "hermes"),
        (XML_CALLS, "qwen3_coder"),
        (TOOLS + '{"name": a name, "parameters": dictionary of argument name and value}', "llama3_json"),
        (TOOLS + "[TOOL_CALLS]", "mistral"),
        (TOOLS + "<|tool_call|> followed by a JSON list", "granite"),
        (TOOLS + "<|channel|>commentary", "openai"),
    ],
)
def test_the_form_of_a_call_chooses_the_parser(template, parser):
    assert arguments(with_template(template), "tool") == [f"--tool-call-parser={parser}", "--enable-auto-tool-choice"]


@pytest.mark.parametrize(
    "files",
    [
        {"chat_template.jinja": JSON_CALLS, "tokenizer_config.json": {"chat_template": XML_CALLS}},
        {"chat_template.json": {"chat_template": JSON_CALLS}},
        {"chat_template.jinja": PLAIN, "additional_chat_templates/tool_use.jinja": JSON_CALLS},
        {"tokenizer_config.json": {"chat_template": [{"template": PLAIN}, {"template": JSON_CALLS}]}},
    ],
    ids=["a file", "the processor's", "a file for tools", "a list"],
)
def test_the_template_is_found_wherever_it_is_kept(files):
    assert checkpoint(TINY, files).template_marks == ["json-calls", "tools"]


def test_a_template_past_the_limit_tells_nothing():
    assert checkpoint(TINY, {"chat_template.jinja": JSON_CALLS + " " * 2**20}).template_marks is None


@pytest.mark.parametrize(
    ("template", "spec"),
    [(TOOLS, {}), (JSON_CALLS + XML_CALLS, {}), (JSON_CALLS, {"runtime": {"version": "0.9.1"}})],
    ids=["an unknown form", "two forms", "an old vLLM"],
)
def test_where_the_parser_is_uncertain_a_note_names_the_field(template, spec):
    assert arguments(with_template(template), "tool", **spec) == []
    assert "set engine.toolCallParser" in notes(with_template(template), **spec)


@pytest.mark.parametrize("engine", [{}, {"toolCallParser": "hermes"}])
def test_a_template_that_ignores_tools_is_noted(engine):
    assert "ignores tools" in notes(with_template(PLAIN), engine=engine)
    assert "ignores tools" not in notes(with_template(JSON_CALLS), engine=engine)
    assert "ignores tools" not in notes(listing(TINY), engine=engine)


@pytest.mark.parametrize(
    ("template", "model_type", "parser"),
    [
        (SWITCHED, "qwen3", "qwen3"),
        (OPENED, "qwen3_moe", "deepseek_r1"),
        (DEEPSEEK, "llama", "deepseek_r1"),
        (SWITCHED, "llama", None),
        (OPENED, "olmo3", None),
    ],
)
def test_a_thinking_model_gets_its_parser_or_a_note(template, model_type, parser):
    model = with_template(template, model_type)
    assert arguments(model, "reasoning") == ([f"--reasoning-parser={parser}"] if parser else [])
    assert "engine.reasoningParser" in notes(model)


@pytest.mark.parametrize("template", [OPTIONAL, "{{ text.split('</think>')[-1] }}"])
def test_a_model_that_may_not_think_gets_no_parser_which_would_swallow_its_answer(template):
    assert arguments(with_template(template), "reasoning") == []


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            {"engine": {"toolCallParser": "granite", "reasoningParser": "mistral"}},
            ["--tool-call-parser=granite", "--reasoning-parser=mistral"],
        ),
        ({"engine": {"toolCallParser": "none", "reasoningParser": "none"}}, []),
        ({"model": {"chatTemplate": {"inline": PLAIN}}}, []),
        ({"model": {"task": "embed"}}, []),
    ],
)
def test_the_spec_overrules_the_template(spec, expected):
    assert arguments(with_template(JSON_CALLS + SWITCHED), "parser", **spec) == expected


@pytest.mark.parametrize(
    "extra", ["--reasoning-parser=mistral", "--reasoning_parser", "--structured-outputs-config.reasoning_parser=b"]
)
def test_a_parser_in_the_extra_arguments_stands_alone(extra):
    assert arguments(with_template(SWITCHED), "reasoning", engine={"extraArgs": [extra]}) == [extra]
    with pytest.raises(Problem, match=r"engine\.extraArgs names one too"):
        rendered(engine={"reasoningParser": "a", "extraArgs": [extra]})


def test_a_plugin_may_bring_the_parser():
    engine = {"reasoningParser": "mine", "extraArgs": ["--reasoning-parser-plugin=/mine.py"]}
    assert arguments(TINY, "reasoning", engine=engine) == ["--reasoning-parser=mine", *engine["extraArgs"]]


def test_a_vllm_that_needs_a_second_flag_is_refused():
    with pytest.raises(Problem, match=r"engine\.reasoningParser: .* needs vLLM 0\.9\.0"):
        rendered(engine={"reasoningParser": "qwen3"}, runtime={"version": "0.8.5"})
