"""Finds the cause of llama-server's exit in its log."""

import re

from cpuinfer.api.findings import Finding
from cpuinfer.api.reasons import Reason
from cpuinfer.core.engines.llamacpp import logs
from cpuinfer.core.messages import advise, quote

_NEWER = "Choose a newer runtime.image, or another model."
_OTHER_FILE = "Choose a GGUF that was made for llama.cpp: some of Ollama's were not. A newer runtime.image may help."

# Most specific first: a pattern, its reason, and the advice where the reason's usual advice is not the best.
SYMPTOMS = (
    (r"error: invalid argument|error while handling argument", Reason.UnrecognizedArgument, ""),
    (r"unknown (model architecture|pre-tokenizer type|projector type)", Reason.UnsupportedModel, _NEWER),
    (r"has invalid ggml type|that is no longer supported", Reason.UnsupportedQuantization, ""),
    (r"not within the file bounds|invalid magic characters|unexpectedly reached end", Reason.CorruptModel, ""),
    (r"Permission denied", Reason.PermissionDenied, ""),
    (r"failed to open GGUF file", Reason.ModelNotFound, "Restore the file, or correct model.uri."),
    (r"wrong number of tensors|missing tensor|check_tensor_dims|hyperparameters", Reason.UnsupportedModel, _OTHER_FILE),
    (r"failed to allocate|std::bad_alloc", Reason.OutOfMemory, ""),
    (r"V cache .*requires flash|cache type .* does not divide", Reason.UnrecognizedArgument, ""),
    (r"chat template|jinja", Reason.InvalidSpec, "Correct model.chatTemplate, or set one."),
    (r"failed to load multimodal", Reason.UnsupportedModel, "Add --no-mmproj to engine.extraArgs to serve text alone."),
    (r"no backends are loaded|error while loading shared libraries", Reason.RuntimeMismatch, "Correct runtime.image."),
)
_ILLEGAL_INSTRUCTION = 132
# A request's failure, which the server survives.
_NOT_A_CAUSE = re.compile(r"send_error|got exception|terminate called")


def explain(log: str, exit_code: int) -> Finding:
    """Returns the reason for an exit, and quotes the line of the log that shows it."""
    faults = [line.text for line in logs.parse(log) if line.is_fault and not _NOT_A_CAUSE.search(line.text)]
    for pattern, reason, way_out in SYMPTOMS:
        if line := next((line for line in faults if re.search(pattern, line)), None):
            return advise(reason, f"llama.cpp stopped: {quote(line)}", way_out)
    if exit_code == _ILLEGAL_INSTRUCTION:
        reason = Reason.IllegalInstruction
        return advise(reason, f"llama.cpp was killed by a signal (exit code {exit_code}). {reason.meaning}")
    # The first error is the root: its callers log their own afterwards.
    cause = f": {quote(faults[0])}" if faults else " and logged no error."
    return Finding(
        Reason.Crashed, f"llama.cpp exited with code {exit_code}{cause} kubectl logs --previous has the rest."
    )
