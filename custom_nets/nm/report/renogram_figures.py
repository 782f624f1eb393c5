"""A renogram's time-activity curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.renogram import Renogram
from custom_nets.report.html_rendering import encode_svg_uri
from custom_nets.report.overlays import CLASS_COLOURS, HEART_COLOUR

# The line styles keep the curves apart in print.
LINES = {
    "left": ("Left kidney", CLASS_COLOURS[1], "-"),
    "right": ("Right kidney", CLASS_COLOURS[2], "--"),
    "left_cortex": ("Left cortex", CLASS_COLOURS[1], "-"),
    "right_cortex": ("Right cortex", CLASS_COLOURS[2], "--"),
    "heart": ("Heart (scaled)", HEART_COLOUR, ":"),
}


def draw_curves(axes: Axes, study: PlanarStudy, renogram: Renogram) -> None:
    furosemide_min = renogram.furosemide_min
    top = max([curve.smooth_cps.max() for name, curve in renogram.curves.items() if name != "heart"] + [1e-3])
    for name, curve in renogram.curves.items():
        label, colour, style = LINES[name]
        scale = 0.8 * top / max(curve.cps.max(), 1e-9) if name == "heart" else 1
        axes.plot(
            curve.times_s / 60,
            scale * curve.cps,
            style,
            color=np.array(colour) / 255,
            label=label,
            linewidth=0.6 if "cortex" in name else 1.6,
        )
    axes.axvspan(*np.divide(study.metadata.uptake_window_s, 60), color="0.9", label="Split window")
    if furosemide_min is not None and furosemide_min >= 0:
        axes.axvline(furosemide_min, color="0.3", linewidth=1, linestyle="-.", label="Furosemide")
    for number, shift in enumerate(renogram.shifts):
        axes.plot(shift.time_min, 0, "k^", markersize=5, label=None if number else "Shift")
    axes.set(xlabel="Minutes after the tracer's arrival", ylabel="Net counts per second", ylim=(-0.05 * top, 1.2 * top))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=7, ncols=4, columnspacing=0.8, loc="lower center", bbox_to_anchor=(0.5, 1))


def render_curves_svg(study: PlanarStudy, renogram: Renogram) -> str:
    """Return a data URI."""
    figure = Figure(figsize=(5.6, 4))
    draw_curves(figure.add_axes((0.14, 0.13, 0.84, 0.75)), study, renogram)
    return encode_svg_uri(figure)
