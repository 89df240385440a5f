"""Real models for tests and the demo, downloaded once."""

from pathlib import Path

import testbed

COMMIT_FILE = ".commit"
_NEEDED = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]
_OTHER_FORMATS = ["onnx/*", "openvino/*", "original/*", "runs/*"]


def ensure(repo_id: str) -> Path:
    """The folder that holds the model's files, and its commit on Hugging Face in `COMMIT_FILE`."""
    folder = testbed.CACHE / "models" / repo_id
    if (folder / COMMIT_FILE).exists():
        return folder

    from huggingface_hub import model_info, snapshot_download

    commit = str(model_info(repo_id).sha)
    snapshot_download(
        repo_id, revision=commit, local_dir=folder, allow_patterns=_NEEDED, ignore_patterns=_OTHER_FORMATS
    )
    # Written last, so that an interrupted download is finished by the next call.
    (folder / COMMIT_FILE).write_text(commit)
    return folder
