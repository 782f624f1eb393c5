"""The page and the table on how the results agree with a reference."""

import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from custom_nets.analysis.agreement import MIN_PAIRS, Agreement, compute_agreement
from custom_nets.io.atomic_publish import create_staging_directory, publish_files
from custom_nets.io.csv_tables import write_table
from custom_nets.report.html_rendering import encode_svg_uri, write_page


@dataclass
class Measure:
    name: str
    pairs: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The measured and the reference value, by case. The measured one is NaN if it is not reportable."""

    @cached_property
    def compared(self) -> dict[str, tuple[float, float]]:
        return {case: pair for case, pair in self.pairs.items() if not np.isnan(pair[0])}

    @cached_property
    def unreported(self) -> list[str]:
        return [case for case in self.pairs if case not in self.compared]

    @cached_property
    def agreement(self) -> Agreement | None:
        return compute_agreement(np.array(list(self.compared.values()))) if len(self.compared) >= MIN_PAIRS else None

    @property
    def outliers(self) -> dict[str, tuple[float, float]]:
        limits = self.agreement
        return {
            case: (measured, reference)
            for case, (measured, reference) in self.compared.items()
            if limits and not limits.lower_limit - 1e-9 <= measured - reference <= limits.upper_limit + 1e-9
        }

    @property
    def row(self) -> dict[str, Any]:
        counts = {"measure": self.name, "compared": len(self.compared), "withheld": len(self.unreported)}
        return counts | (asdict(self.agreement) if self.agreement else {})

    def render_plot(self) -> str:
        assert self.agreement
        measured, reference = np.array(list(self.compared.values())).T
        figure = Figure(figsize=(6.4, 3.6), layout="constrained")
        axes = figure.add_subplot(xlabel="Mean of both", ylabel="kidneyseg minus reference")
        axes.scatter((measured + reference) / 2, measured - reference, s=14, color="#0070b8")
        axes.axhline(self.agreement.mean_difference, color="0.2", linewidth=1)
        for limit in (self.agreement.lower_limit, self.agreement.upper_limit):
            axes.axhline(limit, color="0.2", linewidth=1, linestyle="--")
        axes.spines[["top", "right"]].set_visible(False)
        return encode_svg_uri(figure)


def write_agreement(output: Path, results: Path, measures: list[Measure], notes: list[str]) -> Path:
    """A previous comparison in `output` is backed up."""
    with create_staging_directory(output) as staging_directory:
        write_table(staging_directory / "agreement.csv", [measure.row for measure in measures])
        reports = Path(os.path.relpath(results.resolve(), output.resolve())).as_posix()
        write_page(
            staging_directory / "agreement.html", "agreement.html", measures=measures, notes=notes, reports=reports
        )
        publish_files(staging_directory, output, {})
    return output / "agreement.html"
