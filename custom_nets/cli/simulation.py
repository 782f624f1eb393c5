"""`kidneyseg simulate` and `kidneyseg demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from custom_nets.cli import inference, options

DEMO_SEED = 2_000_005  # The heart is in view, and both kidneys drain.


def simulate(
    output: options.Output,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many patients.")] = 1,
    seed: Annotated[int, Option(min=0, help="Of the first patient. The others count up from it.")] = 0,
    tracer: Annotated[str | None, Option(help="mag3, dtpa or dmsa.")] = None,
    protocol: Annotated[str | None, Option(help="paper, 180x10, 100x60, three-phase or static.")] = None,
    matrix: Annotated[int | None, Option(help="The image size in pixels.")] = None,
    transplant: Annotated[bool | None, Option(help="A graft, seen from the front.")] = None,
    disease: Annotated[str | None, Option(help="dilated or duplex, which fill late, or horseshoe.")] = None,
    two_heads: Annotated[bool, Option("--two-heads", help="Record the opposite view too.")] = False,
) -> None:
    """Write simulated studies as NM DICOM, each with its true mask, curves and split. Unset options are random."""
    from tqdm import tqdm

    from custom_nets.nm.simulation import export, study

    choices: dict[str, Any] = {
        "tracer": tracer and tracer.lower(),
        "name": protocol,
        "matrix": matrix,
        "transplant": transplant,
    }
    for number in tqdm(range(seed, seed + count), unit="study", disable=None):
        export.save_study(
            study.simulate_study(number, two_heads=two_heads, disease=disease, **choices),
            output / f"simulated_{number:05d}",
        )
    print(f"Wrote {count} simulated {'study' if count == 1 else 'studies'} to {output}")


def demo(output: options.Output = Path("demo")) -> None:
    """Simulate a renogram, segment and measure it with the shipped weights, and write its report."""
    from custom_nets.nm.simulation import export, study

    simulated = study.simulate_study(DEMO_SEED, tracer="mag3", name="paper", matrix=128, transplant=False)
    path = export.save_study(simulated, output / "input" / "simulated_study")
    split_percent = simulated.ground_truth["detected_share_percent"]
    left, right = split_percent["left"], split_percent["right"]
    print(f"Simulated a MAG3 study. Its true split is left {left:.1f}%, right {right:.1f}%.")
    inference.renogram([path], output, overwrite=True)
