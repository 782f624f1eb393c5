"""A run's loss and validation score by epoch."""

from pathlib import Path

from matplotlib.figure import Figure

from custom_nets.io.atomic_files import write_atomically


def write_learning_curves(path: Path, history: list[dict]) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, (name, title) in zip(
        figure.subplots(1, 2), (("loss", "Training loss"), ("validation_score", "Validation Dice")), strict=True
    ):
        rows = [row for row in history if row[name] is not None]
        axes.plot([row["epoch"] for row in rows], [row[name] for row in rows], marker=".")
        axes.set(xlabel="Epoch", title=title)
    with write_atomically(path) as partial:
        figure.savefig(partial)
