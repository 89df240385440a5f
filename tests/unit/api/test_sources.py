import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from cpuinfer.api.listing import Failure
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.sources import FetchOrder, GgufChoice, Source
from cpuinfer.api.spec import ModelSpec

COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    "uri",
    [
        "owner/name",
        " hf://owner/name\n",
        "https://huggingface.co/owner/name",
        "https://huggingface.co/owner/name/?library=vllm#usage",
        "huggingface.co/owner/name/tree/main",
        "https://hf.co/owner/name",
    ],
)
def test_spellings_of_a_hub_model_are_equal(uri: str) -> None:
    source = Source.parse(uri)
    assert source == Source.parse("owner/name", "main")
    assert (source.scheme, source.uri, source.default_name) == ("hf", "hf://owner/name", "owner/name")


@pytest.mark.parametrize(
    ("uri", "given_revision", "canonical", "revision", "name"),
    [
        ("owner/name", "refs/pr/1", "hf://owner/name", "refs/pr/1", "owner/name"),
        ("https://huggingface.co/owner/name/tree/refs%2Fpr%2F1", None, "hf://owner/name", "refs/pr/1", "owner/name"),
        ("pvc://models", None, "pvc://models", "", "models"),
        ("pvc://models//llama/v2/", "again", "pvc://models/llama/v2", "again", "v2"),
        ("s3://bucket/my models/llama/", None, "s3://bucket/my models/llama", "", "llama"),
        ("oci://registry.example:5000/team/llama", None, "oci://registry.example:5000/team/llama", "latest", "llama"),
        ("oci://registry.example/llama:1.5", None, "oci://registry.example/llama", "1.5", "llama"),
        ("oci://registry.example/llama", DIGEST, "oci://registry.example/llama", DIGEST, "llama"),
        (f"oci://registry.example/llama:1.5@{DIGEST}", None, "oci://registry.example/llama", DIGEST, "llama"),
    ],
)
def test_parts(uri: str, given_revision: str | None, canonical: str, revision: str, name: str) -> None:
    source = Source.parse(uri, given_revision)
    assert (source.uri, source.revision, source.default_name) == (canonical, revision, name)
    assert Source.parse(source.uri, source.revision) == source


def test_claim_and_path() -> None:
    source = Source.parse("pvc://models/llama/v2")
    assert (source.claim, source.path) == ("models", "llama/v2")


@pytest.mark.parametrize(
    "uri",
    [
        *("", "gpt2", "/models/llama", "a/b/c", "owner/..", "../name", "owner/name?x=1", "owner/name#x", "a/b%2Fc"),
        *("api/whoami", "datasets/squad", "hf://owner/name:main", "öwner/name", "ftp://owner/name"),
        *("https://mirror.example/owner/name", "https://huggingface.co.example/owner/name"),
        *("https://huggingface.co/datasets/owner/name", "https://huggingface.co/owner/name/blob/main/config.json"),
        *("pvc://", "pvc://Claim/x", "pvc://claim/../x", "pvc://claim/a\\b", "s3:///x", "s3://bucket/a/../b"),
        *("oci://llama", "oci://registry.example/Llama", "oci://registry.example/a/../b", "oci://r.example/a@sha256:1"),
    ],
)
def test_bad_uri(uri: str) -> None:
    with pytest.raises(Problem, match=r"InvalidSpec: .*model\.uri"):
        Source.parse(uri)


@pytest.mark.parametrize("revision", ["..", "a/../b", "/main", "main?x", "main#x", "a b", "%2e%2e", "x" * 300])
@pytest.mark.parametrize("uri", ["owner/name", "oci://registry.example/llama"])
def test_bad_revision(uri: str, revision: str) -> None:
    with pytest.raises(Problem, match=r"InvalidSpec: model\.revision"):
        Source.parse(uri, revision)


def test_two_revisions_are_refused() -> None:
    with pytest.raises(Problem, match="Remove one"):
        Source.parse("oci://registry.example/llama:1", "2")


@pytest.mark.parametrize("scheme", ["https", "hf", "s3", "oci", "pvc"])
def test_a_password_in_the_uri_is_not_repeated(scheme: str) -> None:
    with pytest.raises(Problem) as caught:
        Source.parse(f"{scheme}://user:hunter2@host.example/a/b")
    assert "hunter2" not in caught.value.message


def test_folder_shows_the_pin() -> None:
    assert Source.parse("owner/name").folder(COMMIT) == f"owner-name--{COMMIT}"


@given(st.text(max_size=400), st.text(max_size=400))
def test_folder_is_one_plain_name(path: str, pin: str) -> None:
    folder = Source("s3", "bucket", path, "").folder(pin)
    assert "/" not in folder
    assert not folder.startswith((".", "-"))
    assert len(folder.encode()) < 255


def test_order_keeps_its_wire_names() -> None:
    wire = {"root": "/c", "items": [{"uri": "a/b", "pin": COMMIT, "adapter": False}], "s3Endpoint": "http://s3"}
    assert FetchOrder.model_validate(wire).to_json() == wire


def test_failure_carries_a_known_reason() -> None:
    assert Failure.of(Problem(Reason.ClaimFull, "full")).to_problem().reason is Reason.ClaimFull
    with pytest.raises(ValidationError):
        Failure(reason="Unheard", message="")


@pytest.mark.parametrize(
    ("uri", "location", "revision", "gguf", "name"),
    [
        ("acme/m:q8_0", "hf://acme/m", "main", {"quantization": "Q8_0"}, "acme/m"),
        ("hf.co/acme/m:UD-Q4_K_XL", "hf://acme/m", "main", {"quantization": "UD-Q4_K_XL"}, "acme/m"),
        ("ollama://hf.co/acme/m:latest", "hf://acme/m", "main", {}, "acme/m"),
        ("hf://acme/m/sub/a.gguf", "hf://acme/m", "main", {"file": "sub/a.gguf"}, "acme/m"),
        (
            "https://huggingface.co/acme/m/resolve/v2/a.gguf?download=true",
            "hf://acme/m",
            "v2",
            {"file": "a.gguf"},
            "acme/m",
        ),
        ("pvc://store/models/a-Q8_0.gguf", "pvc://store/models", "", {"file": "a-Q8_0.gguf"}, "a-Q8_0"),
        ("s3://bucket/a.gguf", "s3://bucket", "", {"file": "a.gguf"}, "a"),
        ("ollama://qwen3:4b-q4_K_M", "oci://registry.ollama.ai/library/qwen3", "4b-q4_K_M", None, "qwen3"),
        ("ollama://Acme/Model", "oci://registry.ollama.ai/acme/model", "latest", None, "model"),
    ],
)
def test_a_uri_may_name_a_gguf(uri, location, revision, gguf, name):
    source = Source.parse(uri)
    assert (source.uri, source.revision, source.default_name) == (location, revision, name)
    assert (source.gguf and source.gguf.to_json()) == gguf
    assert Source.parse(source.uri, source.revision, source.gguf) == source
    assert ModelSpec(uri=uri).uri == uri


@pytest.mark.parametrize(
    ("uri", "gguf", "message"),
    [
        ("acme/m:Q8_0", {"quantization": "Q4_0"}, "Both Q4_0 and Q8_0"),
        ("acme/m", {"quantization": "Q4_0", "file": "a.gguf"}, "Both Q4_0 and a.gguf"),
        ("acme/m", {"file": "../a.gguf"}, "The path in model.file"),
        ("ollama://a b", {}, "ollama://name:tag"),
    ],
)
def test_a_gguf_is_named_once_and_safely(uri, gguf, message):
    with pytest.raises(Problem, match=message):
        Source.parse(uri, None, GgufChoice(**gguf))


def test_two_ggufs_of_one_commit_have_two_folders():
    folders = {Source.parse(uri).folder("0" * 40) for uri in ("acme/m", "hf://acme/m/a.gguf", "hf://acme/m/b/a.gguf")}
    assert len(folders) == 3
