"""A renogram's report as one image and as a PDF."""

import io
import textwrap
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, zip_longest

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, SubFigure

from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram import Renogram
from custom_nets.nm.report import planar_table
from custom_nets.nm.report.planar_figures import get_edge_sides, render_summary_image
from custom_nets.nm.report.renogram_figures import draw_curves
from custom_nets.report.html_rendering import format_number

PAGE_INCHES, IMAGE_INCHES, LINE_INCHES, MARGIN_INCHES = (8.27, 11.69), 3.7, 0.14, 0.4
LINE_LENGTH, TITLE_LENGTH, NOTE_LENGTH = 110, 42, 46


@dataclass
class SummaryDocument:
    study: PlanarStudy
    mask: np.ndarray
    renogram: Renogram
    identifiers: dict[str, str] | None = None

    @cached_property
    def lines(self) -> list[str]:
        """Flags come first, so that they are on the first page. Long text is wrapped and never truncated."""
        renogram = self.renogram
        paragraphs = [f"! {flag.message}" for flag in renogram.flags]
        paragraphs.append(planar_table.describe_acquisition(self.study, renogram, self.identifiers))
        lines = [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, LINE_LENGTH)]
        rows, missing = planar_table.partition_rows(planar_table.build_table_rows(renogram))
        for title, table in (("Measurements", rows), ("Counts", planar_table.build_count_rows(renogram))):
            lines += ["", f"{title:{TITLE_LENGTH}}{'Left':>10}{'Right':>10}"] * bool(table)
            for row in table:
                values = "".join(f"{format_number(value, row.digits):>10}" for value in (row.left, row.right))
                cells = zip_longest(
                    [f"{row.title:{TITLE_LENGTH}}{values}"], textwrap.wrap(row.note, NOTE_LENGTH), fillvalue=""
                )
                lines += [f"{start:{TITLE_LENGTH + 22}}{note}" for start, note in cells]
        paragraphs = planar_table.describe_split_and_gfr(renogram)
        paragraphs += [f"Not measured: {'; '.join(titles)}. {reason}" for reason, titles in missing.items()]
        return [*lines, "", *(line for paragraph in paragraphs for line in textwrap.wrap(paragraph, LINE_LENGTH))]

    def draw_images(self, figure: SubFigure) -> None:
        study = self.study
        figure.suptitle("kidneyseg renal scintigraphy: for research, not diagnosis", y=0.94)
        axes = figure.add_axes((0.04, 0.02, 0.38, 0.78), xticks=[], yticks=[], title=f"{study.view.title()} view")
        axes.imshow(render_summary_image(study, self.mask, self.renogram))
        for position, side in zip((0.03, 0.92), get_edge_sides(study.view), strict=True):
            axes.text(position, 0.91, side, color="white", transform=axes.transAxes, backgroundcolor="black")
        if self.renogram.curves:
            draw_curves(figure.add_axes((0.54, 0.13, 0.42, 0.58)), study, self.renogram)

    def draw_page(self, lines: list[str], height_inches: float, has_images: bool) -> Figure:
        figure = Figure(figsize=(PAGE_INCHES[0], height_inches), dpi=130)
        top_inches = IMAGE_INCHES if has_images else MARGIN_INCHES
        if has_images:
            self.draw_images(
                figure.add_subfigure(figure.add_gridspec(2, height_ratios=[top_inches, height_inches - top_inches])[0])
            )
        for index, line in enumerate(lines, start=1):
            position = 1 - (top_inches + index * LINE_INCHES) / height_inches
            figure.text(0.05, position, line, family="monospace", fontsize=8, parse_math=False)
        return figure

    def render_image(self) -> np.ndarray:
        """Return RGB, as tall as the text requires."""
        height_inches = IMAGE_INCHES + LINE_INCHES * len(self.lines) + MARGIN_INCHES
        canvas = FigureCanvasAgg(self.draw_page(self.lines, height_inches, has_images=True))
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3]

    def render_pdf(self) -> bytes:
        lines, buffer = [*self.lines, "", "", planar_table.SIGNATURE_LINE], io.BytesIO()
        line_count = int((PAGE_INCHES[1] - IMAGE_INCHES - MARGIN_INCHES) / LINE_INCHES)
        with PdfPages(buffer, metadata={"CreationDate": None}) as pdf:
            for index, page_lines in enumerate(batched(lines, line_count, strict=False)):
                pdf.savefig(self.draw_page(list(page_lines), PAGE_INCHES[1], has_images=index == 0))
        return buffer.getvalue()
