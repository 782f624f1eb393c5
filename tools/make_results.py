"""Trains both papers' comparisons and writes docs/results.md: python -m tools.make_results CT_DIRECTORY...

Two runs train at a time. They are kept under runs/results, so it can be stopped and started again.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2

from custom_nets.bundle.migrations.apply import read_training_config
from custom_nets.io.atomic_files import write_text
from custom_nets.jobs.compare_runs import compare_runs
from custom_nets.report.comparison import format_markdown, format_markdown_table, write_comparison
from tools.results.claims import evaluate_ct_claims, evaluate_scintigraphy_claims
from tools.results.experiments import EXPERIMENTS, RUNS

CLAIMS = {"nm": evaluate_scintigraphy_claims, "ct": evaluate_ct_claims}


def train_experiments(data: list[str]) -> None:
    with ThreadPoolExecutor(2) as pool:
        for job in [
            pool.submit(experiment.train_seed, seed, data)
            for experiment in EXPERIMENTS
            for seed in range(experiment.seeds)
        ]:
            job.result()


def build_section(table: str) -> dict[str, str]:
    experiments = [experiment for experiment in EXPERIMENTS if experiment.table == table]
    comparison = compare_runs(
        [run for experiment in experiments for run in experiment.find_runs()], read_training_config
    )
    write_comparison(RUNS / table, comparison)
    claims = [{"The paper's claim": claim, "Measured": text} for claim, text in CLAIMS[table](comparison).items()]
    return {
        "tables": format_markdown(comparison),
        "claims": format_markdown_table(claims),
        "commands": "\n".join(experiment.format_command() for experiment in experiments),
    }


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    train_experiments(sys.argv[1:])
    page = jinja2.Template(Path("tools/results/page.md").read_text(encoding="utf-8"), keep_trailing_newline=True)
    write_text(Path("docs/results.md"), page.render({table: build_section(table) for table in CLAIMS}))
