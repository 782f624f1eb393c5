"""`kidneyseg review`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def review(
    results: Annotated[Path, Argument(help="An output directory of `segment` or `renogram`.")],
    port: Annotated[
        int, Option(min=0, max=65535, help="On 127.0.0.1. The default is a free port.", show_default=False)
    ] = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Check, correct and accept masks in the browser."""
    from custom_nets.cli.import_optimization import import_monai_without_extras
    from custom_nets.review.server import run_review_server
    from custom_nets.review.session import ReviewSession

    run_review_server(ReviewSession(results, import_monai_without_extras), port, browser)
