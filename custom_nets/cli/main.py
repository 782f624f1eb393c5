"""The entry point."""

import io
import sys

import typer

from custom_nets.cli import bundles, evaluation, inference, review, simulation
from custom_nets.errors import InputError

app = typer.Typer(
    help="Segment and measure kidneys in renal scintigraphy and CT. For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    simulation.demo,
    inference.segment,
    inference.renogram,
    review.review,
    evaluation.evaluate,
    evaluation.agreement,
    evaluation.compare,
    simulation.simulate,
    bundles.pack,
    bundles.upgrade,
    bundles.export,
    bundles.label,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A case's name need not fit the console's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="kidneyseg")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
