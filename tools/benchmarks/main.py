"""The benchmark's tables. All work is in other processes, so that their peak memory is their own."""

import json
import shutil
import tempfile
import timeit
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY
from custom_nets.io.atomic_files import read_json
from custom_nets.modality_registry import MODALITIES
from tests.label_client import request_mask, start_label_server
from tools.benchmarks.timing import Arguments, print_table, time_interleaved, time_process

Rows = Iterator[tuple[object, ...]]
PARTS = ("ct", "scans", "renogram", "review", "interfaces", "networks", "data")
COHORT = 10
SCANS = {
    "Renogram, 64×64×90": ("nm", "nm_small/nm_small.dcm"),
    "Renogram, 256×256×180": ("nm", "nm_large/nm_large.dcm"),
    "CT, 100 slices": ("ct", "ct_100/imaging.nii.gz"),
    "CT, 1,000 slices": ("ct", "ct_1000/imaging.nii.gz"),
}


def build_tool_arguments(name: str, *arguments: object) -> Arguments:
    return ["-m", f"tools.benchmarks.{name}", *arguments]


@dataclass
class Benchmark:
    directory: Path
    rounds: int

    def build_options(self, command: str, scan: Path, output: str = "out") -> Arguments:
        return [command, scan, "--output", self.directory / output, "--overwrite"]

    def build_command(self, command: str, scan: Path, output: str = "out") -> Arguments:
        return ["-m", "custom_nets", *self.build_options(command, scan, output)]

    def time_stages(self, command: str, scan: Path) -> str:
        seconds = json.loads(time_process(build_tool_arguments("stages", *self.build_options(command, scan))).output)
        return "; ".join(f"{stage} {value:.1f} s" for stage, value in seconds.items())

    def compute_dice(self, output: str) -> str:
        time_process(
            [
                "-m",
                "custom_nets",
                "evaluate",
                self.directory / output,
                self.directory / "ct_303",
                "-o",
                self.directory / output,
            ]
        )
        scores = read_json(self.directory / output / "scores.json")["volumes"]
        return ", ".join(f"{part} Dice {scores[f'dice_{part}']['value']:.4f}" for part in ("kidney", "tumour"))

    def benchmark_ct(self) -> Rows:
        scan = self.directory / "ct_303/imaging.nii.gz"
        commands = {
            "segment": self.build_command("segment", scan, "tuned"),
            "Zoo": build_tool_arguments("zoo", scan, self.directory / "zoo"),
            "segment --exact": [*self.build_command("segment", scan, "exact"), "--exact"],
            "Plain": build_tool_arguments("reference_ct", scan, self.directory / "plain.nii.gz"),
            f"A cohort of {COHORT}": self.build_command("segment", self.create_ct_cohort(COHORT), "cohort"),
        }
        timings = time_interleaved(commands, self.rounds)
        notes = {
            "segment": f"{self.compute_dice('tuned')}; {self.time_stages('segment', scan)}",
            "segment --exact": self.compute_dice("exact"),
        }
        for name, timing in timings.items():
            yield name, timing, f"{timing.seconds / timings['segment'].seconds:.1f}", notes.get(name, "")
        further_s = (timings[f"A cohort of {COHORT}"].seconds - timings["segment"].seconds) / (COHORT - 1)
        yield "Each further CT", f"{further_s:.2f} s", "", f"Zoo over it: {timings['Zoo'].seconds / further_s:.1f}"

    def create_ct_cohort(self, count: int) -> Path:
        (cohort := self.directory / f"ct_cohort_{count}").mkdir()
        for number in range(count):
            shutil.copy(self.directory / "ct_303/imaging.nii.gz", cohort / f"copy{number}.nii.gz")
        return cohort

    def benchmark_scans(self, scans: list[Path]) -> Rows:
        for scan in scans:
            commands = {
                "ours": self.build_command("segment", scan),
                "zoo": build_tool_arguments("zoo", scan, self.directory / "zoo"),
            }
            ours, zoo = time_interleaved(commands, self.rounds).values()
            yield scan.name, ours, zoo, f"{zoo.seconds / ours.seconds:.1f}"

    def benchmark_review(self) -> Rows:
        time_process(self.build_command("segment", self.create_ct_cohort(2), "review_ct"))
        time_process(self.build_command("renogram", self.directory / "cohort_5", "review_nm"))
        times = json.loads(
            time_process(
                build_tool_arguments("review", self.directory / "review_ct", self.directory / "review_nm")
            ).output
        )
        yield from ((work, f"{seconds:.2f}") for work, seconds in times.items())

    def benchmark_renogram(self) -> Rows:
        study = self.directory / "cohort_5/study_0"
        commands = {"import monai": ["-c", "import monai"], "1 study": self.build_command("renogram", study)}
        commands |= {
            f"{size} studies": self.build_command("renogram", self.directory / f"cohort_{size}") for size in (5, 50)
        }
        timings = time_interleaved(commands, self.rounds)
        for name, timing in timings.items():
            note = self.time_stages("renogram", study) if name == "1 study" else ""
            yield name, timing, f"{timing.seconds / timings['import monai'].seconds:.2f}", note

    def benchmark_interfaces(self, environment: Path) -> Rows:
        with start_label_server(self.directory / "label", environment.resolve()) as client:
            for title, (modality, name) in SCANS.items():
                scan, bundle = self.directory / name, MODALITIES[modality].default_bundle
                command = "renogram" if modality == "nm" else "segment"
                config = [
                    "--config_file",
                    SHIPPED_BUNDLES_DIRECTORY / bundle / "configs/inference.json",
                    "--dataset_dir",
                    scan,
                ]
                commands = {
                    "command": self.build_command(command, scan),
                    "python": ["-c", f"from custom_nets import api; api.{command}({str(scan)!r})"],
                    "bundle": [
                        "-m",
                        "monai.bundle",
                        "run",
                        *config,
                        "--output_dir",
                        self.directory / "out",
                        "--overwrite",
                    ],
                }
                timings = time_interleaved(commands, self.rounds)
                request_s = min(
                    timeit.repeat(partial(request_mask, client, bundle, scan), number=1, repeat=self.rounds)
                )
                yield title, *timings.values(), f"{request_s:.1f} s"

    def benchmark_networks(self) -> Rows:
        for name in ("TAMUNet", "PST-UNet"):
            variants = ("ours", "plain") * self.rounds
            runs = [
                json.loads(time_process(build_tool_arguments("networks", name, variant)).output) for variant in variants
            ]
            for work in runs[0]:
                ours, reference = (min(run[work] for run in runs[variant::2]) for variant in (0, 1))
                yield f"{name} {work}", f"{ours:.0f}", f"{reference:.0f}", f"{reference / ours:.1f}"

    def benchmark_data_loading(self) -> Rows:
        cases = self.directory / "cases"
        for number in range(3):
            shutil.copytree(self.directory / "ct_100", cases / f"copy{number}")
        for bundle, *data in (("tamunet_spect",), ("pst_unet_kits19", cases)):
            yield (
                bundle,
                time_process(build_tool_arguments("data_wait", bundle, self.directory / "runs", *data)).output.split()[
                    -1
                ],
            )


def main(
    case: Annotated[Path, typer.Argument(help="A labelled KiTS case with 3 mm slices, such as case_00001.")],
    only: Annotated[list[str], typer.Option(help=f"Any of: {', '.join(PARTS)}.")] = PARTS,
    scan: Annotated[list[Path], typer.Option(help="Another CT, to time beside the Zoo.")] = (),
    rounds: int = 2,
    label_environment: Path = Path(".venv-label"),
) -> None:
    if unknown := set(only) - set(PARTS):
        raise typer.BadParameter(f"There is no part {unknown}.")
    with tempfile.TemporaryDirectory() as name:
        bench = Benchmark(Path(name), rounds)
        time_process(build_tool_arguments("inputs", case, name))
        tables = {
            "ct": (("CT, 303 slices", "Whole process", "Over ours", "Notes"), bench.benchmark_ct()),
            "scans": (("CT", "segment", "Zoo", "Ratio"), bench.benchmark_scans(scan)),
            "review": (("Review page", "Seconds"), bench.benchmark_review()),
            "renogram": (("Renogram", "Whole process", "Over the import", "Notes"), bench.benchmark_renogram()),
            "interfaces": (
                ("Scan", "Command line", "Python", "monai.bundle run", "MONAI Label request"),
                bench.benchmark_interfaces(label_environment),
            ),
            "networks": (("Paper size", "Ours, ms an image", "Plain", "Ratio"), bench.benchmark_networks()),
            "data": (("Training", "Waiting for data"), bench.benchmark_data_loading()),
        }
        for part in only:
            print_table(*tables[part])


if __name__ == "__main__":
    typer.run(main)
