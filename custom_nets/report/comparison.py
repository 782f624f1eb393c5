"""A comparison of methods as CSV, Markdown and a page."""

import html
import re
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from custom_nets.analysis.comparison import Comparison, Method
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import write_text
from custom_nets.io.csv_tables import write_table
from custom_nets.report.html_rendering import encode_svg_uri, format_number, write_page
from custom_nets.report.overlays import get_class_regions, render_overlay

COSTS = {
    "parameters": ("Parameters, millions", 1e-6, 2),
    "gmac_per_case": ("GMAC a case", 1, 2),
    "training_s": ("Training, min", 1 / 60, 1),
    "inference_s_per_case": ("Inference, ms a case", 1000, 0),
}


def format_with_interval(estimate: dict, sign: str = "") -> str:
    if estimate["value"] is None:
        return "–"
    interval = estimate["interval_95"]
    return f"{estimate['value']:{sign}.3f}" + (
        f" ({interval[0]:{sign}.3f} to {interval[1]:{sign}.3f})" if interval else ""
    )


def format_difference(method: Method, reference: Method, score: str) -> str:
    if method is reference:
        return "reference"
    return format_with_interval(method.estimate_difference(reference, score), "+") + (
        ", within noise" if method.is_within_noise(reference, score) else ""
    )


def build_display_tables(comparison: Comparison) -> dict[str, list[dict[str, str]]]:
    """Return a table for each score and one of costs, by title."""
    methods = comparison.methods
    tables = {}
    for score in comparison.scores:
        title = score[0].upper() + score[1:]
        tables[title] = [
            {
                "Method": method.name,
                f"{title} (95% interval)": format_with_interval(method.estimate_score(score)),
                "SD of seeds": format_number(method.compute_seed_sd(score), 3),
                "Paired difference": format_difference(method, methods[0], score),
            }
            for method in methods
        ]
    tables["Cost"] = [
        {"Method": method.name, "Runs": str(len(method.runs))}
        | {
            title: format_number(scale * method.compute_status_mean(cost_name), digits)
            for cost_name, (title, scale, digits) in COSTS.items()
        }
        for method in methods
    ]
    return tables


def build_numeric_rows(comparison: Comparison) -> list[dict[str, Any]]:
    rows, reference = [], comparison.methods[0]
    for method in comparison.methods:
        row: dict[str, Any] = {
            "method": method.name,
            "data": comparison.data,
            "runs": len(method.runs),
            "patients": len(method.patients),
        }
        for score in comparison.scores:
            name = score.lower().replace(" ", "_")
            for column, estimate in (
                (name, method.estimate_score(score)),
                (f"{name}_difference", method.estimate_difference(reference, score)),
            ):
                low, high = estimate["interval_95"] or (None, None)
                row |= {column: estimate["value"], f"{column}_low": low, f"{column}_high": high}
            row[f"{name}_seed_sd"] = method.compute_seed_sd(score)
        rows.append(row | {cost_name: method.compute_status_mean(cost_name) for cost_name in COSTS})
    return rows


def escape_markdown(text: str) -> str:
    return re.sub(r"([|\[\]`*])", r"\\\1", html.escape(text, quote=False))


def format_markdown_table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "".join(f"| {' | '.join(map(escape_markdown, line))} |\n" for line in lines)


def format_markdown(comparison: Comparison) -> str:
    data = f"Data: {escape_markdown(comparison.data)} ({len(comparison.methods[0].patients)}).\n"
    return "\n".join([data, *map(format_markdown_table, build_display_tables(comparison).values())])


def render_learning_curves(comparison: Comparison) -> str:
    """Plot the loss, and the validation score if any run has one."""
    runs = [(number, method, run) for number, method in enumerate(comparison.methods) for run in method.runs]
    has_validation = any("validation_score" in run.history[-1] for *_, run in runs)
    curves = {"loss": "Training loss"} | ({"validation_score": "Validation Dice"} if has_validation else {})
    chart = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, (key, title) in zip(chart.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        for number, method, run in runs:
            minutes = np.cumsum([float(row["training_s"]) for row in run.history]) / 60
            values = [float(row.get(key, "nan")) for row in run.history]
            label = method.name.replace("$", r"\$") if key == "loss" and run is method.runs[0] else None
            axes.plot(minutes, values, marker=".", color=f"C{number}", label=label)
        axes.set(xlabel="Minutes of training", ylabel=title)
    chart.legend(loc="outside right upper", frameon=False)
    return encode_svg_uri(chart)


def render_example_rows(comparison: Comparison) -> list[tuple[str, list[tuple[str, np.ndarray]]]]:
    """For each example case that all methods have, render the label and then each method's prediction."""
    examples_by_method = [
        {case: planes for run in method.runs[::-1] for case, planes in run.examples.items()}
        for method in comparison.methods
    ]
    rows = []
    for case in [case for case in examples_by_method[0] if all(case in examples for examples in examples_by_method)][
        :8
    ]:
        intensity, label, _ = examples_by_method[0][case]
        masks = [
            ("Ground label", np.where(label == 3, 1, label)),
            *(
                (method.name, examples[case][2])
                for method, examples in zip(comparison.methods, examples_by_method, strict=True)
            ),
        ]
        rows.append(
            (
                case,
                [(name, render_overlay(intensity / 255, get_class_regions(mask, 1), 1, 220)) for name, mask in masks],
            )
        )
    return rows


def write_comparison(output: Path, comparison: Comparison) -> Path:
    page = output / "comparison.html"
    if not page.exists() and (existing_path := next(output.glob("comparison.*"), None)):
        raise InputError(f"{existing_path} exists and is not from `kidneyseg compare`. Choose another --output.")
    write_page(
        page,
        "comparison.html",
        comparison=comparison,
        tables=build_display_tables(comparison),
        chart=render_learning_curves(comparison),
        examples=render_example_rows(comparison),
    )
    write_table(output / "comparison.csv", build_numeric_rows(comparison))
    write_text(output / "comparison.md", format_markdown(comparison))
    return page
