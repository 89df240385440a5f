"""Speech, classifiers and rerankers: how each is told from its files, sized and started."""

import json

import pytest

from cpuinfer.api.quantity import GIB
from cpuinfer.api.reasons import Problem, Reason
from support.checkpoints import checkpoint, config
from support.shapes import ENCODER, TINY, altered, listing, rendered, variables, vllm

SPEECH = config("speech"), 150_000_000
LARGE_SPEECH = altered(SPEECH, d_model=1280, num_hidden_layers=32, decoder_layers=32, decoder_attention_heads=20)
CAUSAL_RERANKER = config("causal-reranker"), 1_200_000_000
CLASSIFIER = altered(ENCODER, architectures=["BertForSequenceClassification"])
RERANK = {"task": "rerank"}


def flags(shape, **spec):
    arguments = vllm(rendered(shape, **spec).template)["args"]
    return dict(argument.partition("=")[::2] for argument in arguments)


def test_whisper_transcribes():
    pod = rendered(checkpoint(SPEECH))
    assert (pod.task, pod.plan.max_model_len, pod.plan.compile) == ("transcribe", 448, False)
    assert variables(vllm(pod.template))["CPUINFER_TASK"] == "transcribe"
    assert not {"--runner", "--convert"} & flags(SPEECH).keys()


@pytest.mark.parametrize(
    ("shape", "kv_gib", "token_bytes"),
    [(SPEECH, 1, 6144), (LARGE_SPEECH, 2, 163_840), (altered(LARGE_SPEECH, decoder_layers=4), 1, 20_480)],
)
def test_the_cache_holds_the_decoders_layers_for_the_sound_too(shape, kv_gib, token_bytes):
    plan = rendered(checkpoint(shape)).plan
    tokens = kv_gib * GIB // token_bytes // 128 * 128
    assert (plan.kv_cache_gib, plan.kv_cache_tokens) == (kv_gib, tokens)
    assert f"or {tokens // (448 + 1500)} of the longest requests" in " ".join(plan.notes)


def test_a_step_holds_a_whole_clip():
    assert flags(SPEECH, engine={"maxNumSeqs": 1})["--max-num-batched-tokens"] == "2048"
    with pytest.raises(Problem, match=r"maxNumBatchedTokens is 512, .* 1500 tokens"):
        rendered(SPEECH, engine={"maxNumBatchedTokens": 512})


def test_the_cache_holds_a_whole_step_of_sound():
    engine = {"maxNumBatchedTokens": 16384}
    assert rendered(LARGE_SPEECH, engine=engine).plan.kv_cache_gib == 3
    with pytest.raises(Problem, match=r"engine\.kvCacheGiB is 2, .* Raise it to 3"):
        rendered(LARGE_SPEECH, engine=engine | {"kvCacheGiB": 2})


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ({"id2label": {"0": "LABEL_0"}}, "rerank"),
        ({"num_labels": 1}, "rerank"),
        ({"id2label": {"0": "bad", "1": "good"}}, "classify"),
        ({"id2label": {str(number): "a topic" for number in range(20_000)}}, "classify"),
        ({}, "classify"),
    ],
    ids=["one label", "a count of one", "two", "many", "the default of two"],
)
def test_one_label_is_a_score_and_more_are_classes(labels, task):
    model = checkpoint(altered(CLASSIFIER, **labels))
    assert (rendered(model).task, flags(model)["--runner"]) == (task, "pooling")


def test_a_listing_that_was_recorded_without_its_labels_still_reranks():
    assert rendered(listing(CLASSIFIER)).task == rendered(listing(CLASSIFIER), model=RERANK).task == "rerank"


@pytest.mark.parametrize("labels", [{"num_labels": "two"}, {"num_labels": -1}, {"id2label": ["a"]}])
def test_malformed_labels_are_refused_by_name(labels):
    with pytest.raises(Problem, match=f"malformed: {next(iter(labels))}"):
        checkpoint(altered(CLASSIFIER, **labels))


def test_a_classifier_cannot_rerank():
    with pytest.raises(Problem, match=r"this one has 2\. Set model\.task to classify"):
        rendered(checkpoint(CLASSIFIER), model=RERANK)


def test_qwen3s_reranker_gets_its_overrides_and_its_prompt():
    found = flags(checkpoint(CAUSAL_RERANKER), model=RERANK)
    assert json.loads(found["--hf-overrides"]) == {
        "architectures": ["Qwen3ForSequenceClassification"],
        "classifier_from_token": ["no", "yes"],
        "is_original_qwen3_reranker": True,
    }
    assert "<Query>: {{ messages[-2].content }}\n<Document>: {{ messages[-1].content }}" in found["--chat-template"]


def test_a_vllm_that_cannot_add_the_prompt_is_refused_unless_the_user_takes_that_on():
    old = {"model": RERANK, "runtime": {"version": "0.17.1"}}
    with pytest.raises(Problem, match=r"UnsupportedModel: .*without its prompt") as refusal:
        rendered(CAUSAL_RERANKER, **old)
    [overrides] = [word for word in refusal.value.message.split() if word.startswith("--hf-overrides=")]
    assert rendered(CAUSAL_RERANKER, **old, engine={"extraArgs": [overrides]}).task == "rerank"


def test_a_reranker_that_is_packed_for_sentence_transformers_is_found():
    assert rendered(checkpoint(CAUSAL_RERANKER, {"modules.json": [], "1_LogitScore/config.json": {}})).task == "rerank"


def test_the_users_own_prompt_or_overrides_stand_alone():
    own_prompt = flags(CAUSAL_RERANKER, model=RERANK | {"chatTemplate": {"inline": "{{ messages }}"}})
    assert own_prompt["--chat-template"] == "/opt/cpuinfer/chat-template.jinja"
    own = ["--hf_overrides", '{"classifier_from_token": ["0", "1"], "method": "from_2_way_softmax"}']
    assert not {"--hf-overrides", "--chat-template"} & set(
        flags(CAUSAL_RERANKER, model=RERANK, engine={"extraArgs": own})
    )


@pytest.mark.parametrize(
    ("shape", "task", "extra"),
    [(TINY, "rerank", []), (CAUSAL_RERANKER, "classify", []), (CAUSAL_RERANKER, "rerank", ["--hf-overrides={}"])],
)
def test_a_text_generator_with_unknown_answers_is_refused_with_the_overrides(shape, task, extra):
    with pytest.raises(Problem, match=r"engine\.extraArgs, as in --hf-overrides=.*classifier_from_token") as refusal:
        rendered(shape, model={"task": task}, engine={"extraArgs": extra})
    assert refusal.value.reason is Reason.InvalidSpec
