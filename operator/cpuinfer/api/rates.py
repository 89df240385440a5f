"""What the pod of `cpuinfer doctor --measure` prints."""

from pydantic import Field

from cpuinfer.api.base import Model


class Rates(Model):
    """How fast the CPUs of one pod work, all together."""

    bandwidth: float = Field(gt=0, allow_inf_nan=False)
    """The gigabytes that they read from memory in a second."""
    gflops: float = Field(gt=0, allow_inf_nan=False)
    """The billions of float32 operations in a second."""
    features: list[str]
    """The instruction sets that matter to a model."""
