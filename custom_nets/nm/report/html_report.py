"""The HTML report of a scintigraphy study."""

from pathlib import Path

import numpy as np

from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram import Renogram
from custom_nets.nm.report import planar_figures, planar_table
from custom_nets.report.html_rendering import write_page
from custom_nets.results.case_result import CaseResult


def write_planar_report(
    path: Path, study: PlanarStudy, mask: np.ndarray, renogram: Renogram | None, result: CaseResult
) -> None:
    series, chart = None, None
    if renogram and renogram.time_zero_s is not None:
        from custom_nets.nm.report.renogram_figures import render_curves_svg  # Matplotlib is slow to import.

        series, chart = planar_figures.DynamicFigures(study, mask, renogram), render_curves_svg(study, renogram)
    rows, missing = planar_table.partition_rows(planar_table.build_table_rows(renogram) if renogram else [])
    write_page(
        path,
        "nm/report/page.html",
        result=result,
        study=study,
        renogram=renogram,
        acquisition=planar_table.describe_acquisition(study, renogram, result.identifiers),
        rows=rows,
        missing=missing,
        count_rows=planar_table.build_count_rows(renogram) if renogram else [],
        sentences=planar_table.describe_split_and_gfr(renogram) if renogram else [],
        signature_line=planar_table.SIGNATURE_LINE,
        picture=planar_figures.render_summary_image(study, mask, renogram),
        sides=planar_figures.get_edge_sides(study.view),
        views=[] if series else planar_figures.render_other_views(study, mask, renogram),
        series=series,
        chart=chart,
    )
