"""A model in a registry: a modelcar image with its files under /models, or an artifact with a layer for each file."""

import gzip
import posixpath
from collections import defaultdict

from pydantic import Field, ValidationError

from cpuinfer.adapters.layers import BlobStream, Place, Tree, unpacking
from cpuinfer.adapters.registry import Repository
from cpuinfer.adapters.store import CHUNK_BYTES, Chunks, Snapshot, Store
from cpuinfer.api.base import Model
from cpuinfer.api.listing import GGUF_CHAT_TEMPLATE, ModelFile
from cpuinfer.api.reasons import Problem, Reason

_IMAGE_CONFIGS = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
_TITLE = "org.opencontainers.image.title"
_IS_FOLDER = "io.deis.oras.content.unpack"
# The layers of Docker's and Ollama's models are bare files, told apart by their types.
_GGUF_MODELS = ("application/vnd.docker.ai.gguf.v3", "application/vnd.ollama.image.model")
_GGUF_ADAPTERS = ("application/vnd.docker.ai.gguf.v3.lora", "application/vnd.ollama.image.adapter")
_GGUF_COMPANIONS = {
    "application/vnd.docker.ai.mmproj": "mmproj.gguf",
    "application/vnd.ollama.image.projector": "mmproj.gguf",
    "application/vnd.docker.ai.chat.template.jinja": GGUF_CHAT_TEMPLATE,
}


class _Platform(Model):
    architecture: str = ""


class _Descriptor(Model):
    media_type: str = ""
    digest: str = Field(pattern=r"^sha256:[0-9a-f]{64}$")
    size: int = Field(ge=0)
    annotations: dict[str, str] = Field(default_factory=dict)
    platform: _Platform = _Platform()

    def as_file(self, path: str) -> ModelFile:
        return ModelFile(path=path, size=self.size, digest=self.digest, origin=str(Place(self.digest)))


class _Manifest(Model):
    """A manifest, or an index of manifests."""

    schema_version: int = Field(ge=2)
    config: _Descriptor | None = None
    layers: list[_Descriptor] = Field(default_factory=list)
    manifests: list[_Descriptor] = Field(default_factory=list)


class Image(Store):
    """The store for an `oci://` source."""

    def __init__(self, repository: Repository, reference: str) -> None:
        self._repository = repository
        self._reference = reference
        self._kept: dict[str, bytes] = {}
        # A gzip stream has no index, so it is left open where one file ends, for the next file of that layer.
        self._open_layers: dict[str, gzip.GzipFile] = {}

    def snapshot(self, pin: str | None) -> Snapshot:
        pin, manifest = self._manifest(pin or self._reference)
        if manifest.manifests:
            # Weights are the same on every architecture, and every node must choose alike. "unknown" is an attestation.
            rank = {"amd64": 0, "unknown": 2}
            chosen = min(manifest.manifests, key=lambda entry: rank.get(entry.platform.architecture, 1))
            _, manifest = self._manifest(chosen.digest)
        # First, since Ollama's manifests have the config of an image.
        if files := _gguf_files(manifest.layers):
            return Snapshot(pin, files)
        is_image = manifest.config is not None and manifest.config.media_type in _IMAGE_CONFIGS
        tree = Tree("models/" if is_image else "")
        for layer in manifest.layers:
            if is_image or layer.annotations.get(_IS_FOLDER) == "true":
                tree.apply(layer.digest, self._repository.blob(layer.digest))
            elif title := layer.annotations.get(_TITLE):
                tree.add(layer.as_file(title))
        self._kept = tree.kept
        if not (files := tree.files()):
            raise Problem(
                Reason.InvalidModel,
                f"there are no files under /models, and no layers with an {_TITLE} annotation. "
                "Point model.uri at a modelcar image or an artifact made by oras push.",
            )
        return Snapshot(pin, files if is_image else _without_common_folder(files))

    def batches(self, files: list[ModelFile]) -> list[list[ModelFile]]:
        batches = defaultdict(list)
        for file in sorted(files, key=lambda file: Place.of(file).start):
            place = Place.of(file)
            batches[place.layer if place.gzipped else file.path].append(file)
        return list(batches.values())

    def read(self, pin: str, file: ModelFile, offset: int = 0, length: int | None = None) -> Chunks:
        place = Place.of(file)
        start, length = place.start + offset, min(length or file.size, file.size - offset)
        if file.digest in self._kept:
            yield self._kept[file.digest][offset : offset + length]
        elif place.gzipped:
            yield from self._read_gzipped(place.layer, start, length)
        elif length:
            yield from self._repository.blob(place.layer, start, length)

    def close(self) -> None:
        self._open_layers.clear()
        self._repository.close()

    def _read_gzipped(self, layer: str, start: int, length: int) -> Chunks:
        stream = self._open_layers.pop(layer, None)
        if stream is None or stream.tell() > start:
            stream = gzip.GzipFile(fileobj=BlobStream(self._repository.blob(layer)))
        with unpacking(layer):
            stream.seek(start)
            while chunk := stream.read(min(length, CHUNK_BYTES)):
                length -= len(chunk)
                yield chunk
        self._open_layers[layer] = stream

    def _manifest(self, reference: str) -> tuple[str, _Manifest]:
        digest, content = self._repository.manifest(reference)
        try:
            return digest, _Manifest.model_validate_json(content)
        except ValidationError:
            raise Problem(
                Reason.InvalidModel, f"{reference} is not an OCI or Docker v2 manifest. Correct model.uri."
            ) from None


def _gguf_files(layers: list[_Descriptor]) -> list[ModelFile]:
    """Returns the files of a model of Docker's or Ollama's, under names that llama.cpp understands."""
    parts = [layer for layer in layers if layer.media_type in _GGUF_MODELS]
    if not parts:
        return []
    if any(layer.media_type in _GGUF_ADAPTERS for layer in layers):
        raise Problem(Reason.UnsupportedModel, "the model has a LoRA adapter's layer. Choose one that has it merged.")
    named = {_GGUF_COMPANIONS[layer.media_type]: layer for layer in layers if layer.media_type in _GGUF_COMPANIONS}
    for number, part in enumerate(parts, 1):
        named[f"model-{number:05}-of-{len(parts):05}.gguf" if len(parts) > 1 else "model.gguf"] = part
    return [layer.as_file(path) for path, layer in named.items()]


def _without_common_folder(files: list[ModelFile]) -> list[ModelFile]:
    """Removes the folder that all paths start with.

    `oras push REF model/*` and `oras push REF model` both put the folder's name before every path.
    """
    common = posixpath.commonpath([posixpath.dirname(file.path) for file in files])
    return [file.model_copy(update={"path": file.path.removeprefix(f"{common}/")}) for file in files]
