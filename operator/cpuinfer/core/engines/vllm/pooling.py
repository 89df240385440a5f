"""The flags that make vLLM embed, rerank or classify."""

import json

from cpuinfer.api.listing import Listing
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Spec
from cpuinfer.core.engines.vllm.config_facts import label_count
from cpuinfer.core.engines.vllm.flags import Flags
from cpuinfer.core.engines.vllm.images import Runtime
from cpuinfer.core.engines.vllm.model_config import Shape
from cpuinfer.core.engines.vllm.tasks import POOLING_TASKS
from cpuinfer.core.engines.vllm.versions import Gate

_QWEN3_OVERRIDES = {
    "architectures": ["Qwen3ForSequenceClassification"],
    "classifier_from_token": ["no", "yes"],
    "is_original_qwen3_reranker": True,
}
# The prompt that the model was trained on, to the letter. Jinja would drop a line break at the very end.
_QWEN3_PROMPT = (
    "<|im_start|>system\n"
    "Judge whether the Document meets the requirements based on the Query and the Instruct provided. "
    'Note that the answer can only be "yes" or "no".<|im_end|>\n'
    "<|im_start|>user\n"
    "<Instruct>: {{ instruction or 'Given a web search query, retrieve relevant passages that answer the query' }}\n"
    "<Query>: {{ messages[-2].content }}\n"
    "<Document>: {{ messages[-1].content }}<|im_end|>\n"
    "<|im_start|>assistant\n"
    "<think>\n\n</think>{{ '\\n\\n' }}"
)
_HEAD_KEYS = ("classifier_from_token", "num_labels", "id2label")
_EXAMPLE_HEADS = {
    "rerank": {"classifier_from_token": ["no", "yes"], "method": "from_2_way_softmax"},
    "classify": {"classifier_from_token": ["A", "B", "C"], "method": "no_post_processing"},
}


def task_flags(spec: Spec, listing: Listing, shape: Shape, runtime: Runtime) -> Flags:
    """Returns the flags for the task. Raises a Problem if the model has no head for it."""
    if shape.task not in POOLING_TASKS:
        return Flags()
    head = Flags() if shape.task == "embed" else _head(spec, listing, shape, runtime)
    return Flags(tuple(_runner(shape, runtime))) + head


def _runner(shape: Shape, runtime: Runtime) -> list[str]:
    if not runtime.has(Gate.RUNNER_FLAG):
        return ["--task=score" if shape.task == "rerank" else f"--task={shape.task}"]
    if not shape.causal_checkpoint:
        return ["--runner=pooling"]
    return ["--runner=pooling", "--convert=embed" if shape.task == "embed" else "--convert=classify"]


def _head(spec: Spec, listing: Listing, shape: Shape, runtime: Runtime) -> Flags:
    extra_arguments = " ".join(spec.engine.extra_args).replace("-", "_")
    if "classifier_from_token" in listing.config or any(key in extra_arguments for key in _HEAD_KEYS):
        return Flags()
    if not shape.causal_checkpoint:
        labels = label_count(listing.config) or 1
        if shape.task == "rerank" and labels > 1:
            raise Problem(
                Reason.InvalidSpec,
                f"model.task is rerank, which needs a model with one label, and this one has {labels}. "
                "Set model.task to classify, or remove it.",
            )
        return Flags()
    # A second --hf-overrides would replace the first.
    if shape.task == "rerank" and listing.config.get("model_type") == "qwen3" and "__hf_o" not in extra_arguments:
        return _qwen3_reranker(spec, runtime)
    raise Problem(
        Reason.InvalidSpec,
        f"This model generates text, so to {shape.task} vLLM must be told which of its tokens are the answers. "
        f"Name them in engine.extraArgs, as in --hf-overrides={_compact(_EXAMPLE_HEADS[shape.task])}, "
        "or change model.task.",
    )


def _qwen3_reranker(spec: Spec, runtime: Runtime) -> Flags:
    overrides = f"--hf-overrides={_compact(_QWEN3_OVERRIDES)}"
    note = "Scored as Qwen3-Reranker is, by the tokens yes and no"
    if not runtime.has(Gate.SCORE_TEMPLATE):
        raise Problem(
            Reason.UnsupportedModel,
            f"This reranker's scores are wrong without its prompt: {Gate.SCORE_TEMPLATE.explain(runtime.version)}. "
            f"Change runtime.image. If every client adds the prompt itself, put {overrides} in engine.extraArgs.",
        )
    if spec.model.chat_template:
        return Flags((overrides,), (f"{note}, with the prompt in model.chatTemplate.",))
    arguments = overrides, f"--chat-template={_QWEN3_PROMPT}"
    return Flags(arguments, (f"{note}, with that model's prompt. model.chatTemplate replaces the prompt.",))


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
