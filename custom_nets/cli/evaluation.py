"""`kidneyseg evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from custom_nets.cli import options

LABEL_MAP_HELP = (
    "The labels' values, such as '2=kidney,3=kidney', or amos, btcv, totalsegmentator_v1 or totalsegmentator_v2."
)


def evaluate(
    predictions: Annotated[Path, Argument(help="A mask, a directory of masks, or an output directory.")],
    labels: Annotated[Path, Argument(help="A mask, a directory of masks, or a labelled data set.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Also save scores.json and scores.csv here.")] = None,
    modality: options.ModalityOverride = None,
    only_predicted: Annotated[bool, Option("--only-predicted", help="Leave out labels without a prediction.")] = False,
    label_map: Annotated[str | None, Option("--label-map", "--label_map", help=LABEL_MAP_HELP)] = None,
) -> None:
    """Score masks against labels, paired by case name."""
    from custom_nets.jobs.mask_evaluation import score_masks
    from custom_nets.jobs.metric_reporting import format_scores, write_scores

    scores = score_masks(predictions, labels, modality, only_predicted, label_map)
    print(format_scores(scores))
    if output:
        print(f"Saved to {write_scores(output, scores)}")


def compare(
    runs: Annotated[list[Path], Argument(help="Finished training runs. A method's folds and seeds are pooled.")],
    output: Annotated[Path, Option("--output", "-o", help="The directory for comparison.csv, .md and .html.")],
) -> None:
    """Compare methods on the same test patients. Differences are from the first one given."""
    from custom_nets.bundle.migrations.apply import read_training_config
    from custom_nets.jobs.compare_runs import compare_runs
    from custom_nets.report.comparison import format_markdown, write_comparison

    comparison = compare_runs(runs, read_training_config)
    print(format_markdown(comparison))
    print(f"Open {write_comparison(output, comparison)}")


def agreement(
    results: Annotated[Path, Argument(help="An output directory of `renogram` or `segment`.")],
    reference: Annotated[
        Path, Argument(help="A CSV file: case or accession_number, and columns named as in results.csv.")
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="The default is the results' directory.")] = None,
) -> None:
    """Compare results with the values of your own software: Bland-Altman limits, ICC and outliers."""
    from custom_nets.jobs.compare_reference import join_measures
    from custom_nets.report.agreement import write_agreement

    notes: list[str] = []
    try:
        measures = join_measures(results, reference, notes.append)
    finally:
        for note in notes:
            print(note)
    for measure in measures:
        line = f"{measure.name}: {len(measure.compared)} compared, {len(measure.unreported)} withheld"
        if limits := measure.agreement:
            line += f", difference {limits.mean_difference:.2f} ({limits.lower_limit:.2f} to {limits.upper_limit:.2f})"
        print(line)
    print(f"Open {write_agreement(output or results, results, measures, notes)}")
