"""The table, the notes and the recommended resource."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.text import Text

from cpuinfer.api import manifests, quantity
from cpuinfer.api.base import Json
from cpuinfer.api.rates import Rates
from cpuinfer.cli import display
from cpuinfer.cli.comparing.candidates import Candidate
from cpuinfer.core.planning.forecast import Forecast, Load, Outline, forecast

_BAR_WIDTH = 12


@dataclass(frozen=True)
class Report:
    """The candidates of one model, on one machine and under one load."""

    name: str
    model: Outline
    candidates: list[Candidate]
    cpus: int
    rates: Rates
    is_extrapolated: bool
    load: Load

    @property
    def title(self) -> str:
        users, prompt, output = self.load
        where = f"{self.name} on {display.count(self.cpus, 'CPU')}"
        return f"{where}: {display.count(users, 'user')}, {prompt} tokens in, {output} out"

    @property
    def ranked(self) -> list[Candidate]:
        """The fastest first."""
        return sorted(self.candidates, key=lambda candidate: -self.forecast(candidate).tokens_per_second)

    def forecast(self, candidate: Candidate, users: int | None = None) -> Forecast:
        return forecast(self.model, candidate.format, self.rates, self.load._replace(users=users or self.load.users))

    def to_json(self) -> list[Json]:
        return [
            {
                "engine": candidate.engine.name,
                "quantization": candidate.format.name,
                "memory": candidate.plan.memory,
                "tokensPerSecond": _rounded(self.forecast(candidate).tokens_per_second),
                "firstTokenSeconds": _rounded(self.forecast(candidate).first_token_seconds),
                "perplexityRatio": candidate.format.perplexity,
                "recommended": rank == 0,
                "extrapolated": self.is_extrapolated,
                "found": candidate.is_found,
                "resource": candidate.manifest,
            }
            for rank, candidate in enumerate(self.ranked)
        ]

    def show(self, refusals: list[str]) -> None:
        best = self.ranked[0]
        headers = "ENGINE", "QUANTIZATION", "MEMORY", "PERPLEXITY", "FIRST TOKEN", "TOKENS/S", ""
        display.show(
            Text(display.printable(self.title), "bold"),
            "",
            display.table([self._row(candidate, best) for candidate in self.ranked], *headers, right=range(2, 6)),
            *display.section("Notes", display.bullets([*self.notes(), *refusals])),
            "",
            Text(f"Recommended: {label(best)}", "bold"),
            "",
        )
        if not best.is_found:
            print(f"# Set model.uri to a copy of this model in {best.format.name}. None was found under its own name.")
        print(manifests.dump([best.manifest]), end="")

    def notes(self) -> Iterator[str]:
        rates, best = self.rates, self.ranked[0]
        basis = f"{rates.bandwidth:.0f} GB/s and {rates.gflops:.0f} GFLOPS, with {', '.join(rates.features)}"
        if self.is_extrapolated:
            yield f"This is extrapolated from one core of ours to {basis}. `cpuinfer doctor --measure` measures yours."
        else:
            yield f"This is a forecast for {basis}."
        if not {"AMXBF16", "BF16", "ASIMD"}.isdisjoint(rates.features):
            yield "No CPU with AMX and no arm64 CPU has been measured, so the order may differ there."
        elif any(feature.startswith("AVX512") for feature in rates.features):
            yield "The forecast has been checked only on a CPU without AVX-512, so it is rougher here."
        if self.model.expert_share < 1:
            yield "No mixture of experts has been measured, so this forecast is rougher than for a dense model."
        yield "The tokens are those of all users together. The first token's time is for a request that runs alone."
        yield "Perplexity is a cost in quality, as seen on a 1.7B model. The one of int8 needs a calibrated checkpoint."
        if not best.is_found and (ready := next((other for other in self.ranked if other.is_found), None)):
            yield f"The fastest whose files were found is {label(ready)}. `-o yaml` prints every row's resource."

    def _row(self, candidate: Candidate, best: Candidate) -> list[str | Text]:
        speed, first_token = self.forecast(candidate)
        return [
            candidate.engine.title,
            candidate.format.name,
            f"{quantity.gib(int(quantity.parse(candidate.plan.memory)))}Gi",
            f"{candidate.format.perplexity - 1:+.0%}",
            f"{_rounded(first_token):g} s",
            f"{_rounded(speed):g}",
            Text("█" * round(_BAR_WIDTH * speed / self.forecast(best).tokens_per_second), "cyan"),
        ]


def label(candidate: Candidate) -> str:
    return f"{candidate.engine.title} in {candidate.format.name}"


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
