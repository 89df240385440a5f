"""What a model is for, told from its files."""

from cpuinfer.api.listing import Listing
from cpuinfer.api.spec import Task
from cpuinfer.core.engines.vllm.config_facts import label_count

POOLING_TASKS = ("embed", "rerank", "classify")
# vLLM gives these no chat. Other models of speech do both, and chat unless model.task says otherwise.
_ONLY_TRANSCRIBING = ("Whisper", "CohereAsr", "FireRedASR", "FunASR", "MossTranscribe")
_HEADED = ("LMHead", "ChatGLM", "OmniModel")


def find_task(listing: Listing) -> Task:
    """Returns the task of a model whose spec names none."""
    architectures = str(listing.config.get("architectures"))
    paths = [file.path for file in listing.files]
    if any(family in architectures for family in _ONLY_TRANSCRIBING):
        return "transcribe"
    if "SequenceClassification" in architectures:
        # Early records lack the count.
        return "rerank" if label_count(listing.config) in (1, None) else "classify"
    if "modules.json" in paths:
        return "rerank" if any("_LogitScore/" in path for path in paths) else "embed"
    # A bare `...Model` has no head to generate with.
    headless = architectures.endswith(("Model']", "MaskedLM']")) and not any(name in architectures for name in _HEADED)
    return "embed" if headless and "auto_map" not in listing.config else "generate"
