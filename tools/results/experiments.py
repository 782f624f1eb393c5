"""The runs behind docs/results.md. `nm.json` and `ct.json` hold the settings that a table's methods share."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from custom_nets.io.training_run_status import read_run_status

RUNS = Path("runs/results")


@dataclass(frozen=True)
class Experiment:
    table: str
    name: str
    bundle: str
    overlay: str | None
    samples_per_epoch: int  # Set so that a run takes just over ten minutes on one AVX2 core.
    seeds: int = 3

    def get_config_files(self) -> list[str]:
        bundle_files = [f"bundles/{self.bundle}/configs/{name}.json" for name in ("train", self.overlay) if name]
        return [*bundle_files, f"tools/results/{self.table}.json"]

    def build_arguments(self, seed: int | str, data: str) -> list[str]:
        """Return the interpreter's arguments, except `--config_file`."""
        flags = ["--samples_per_epoch", str(self.samples_per_epoch), "--seed", str(seed)]
        flags += ["--dataset_dir", data] if self.table == "ct" else []
        return ["-m", "monai.bundle", "run", "training", *flags]

    def format_command(self) -> str:
        files = ",".join(map(repr, self.get_config_files()))
        return f'python {" ".join(self.build_arguments("SEED", "DATA"))} \\\n  --config_file "[{files}]"'

    def get_directory(self, seed: int) -> Path:
        return RUNS / f"{self.name}_seed{seed}"

    def find_run(self, seed: int) -> Path | None:
        return next((status.parent for status in self.get_directory(seed).glob("*/run.json")), None)

    def find_runs(self) -> list[Path]:
        return [run for seed in range(self.seeds) if (run := self.find_run(seed))]

    def train_seed(self, seed: int, data: list[str]) -> None:
        """On one thread. An unfinished run is resumed, and a finished one is kept."""
        run = self.find_run(seed)
        if run and read_run_status(run)["finished"]:
            return
        directory_options = ["--output_dir", str(self.get_directory(seed)), *(["--resume", str(run)] if run else [])]
        command = [
            sys.executable,
            *self.build_arguments(seed, str(data)),
            "--config_file",
            str(self.get_config_files()),
            *directory_options,
        ]
        subprocess.run(command, check=True, env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""})


EXPERIMENTS = [
    Experiment("nm", "tamunet", "tamunet_spect", None, 832),
    Experiment("nm", "tamunet_no_attention", "tamunet_spect", "no_attention", 1040),
    Experiment("nm", "unet", "baselines", "unet", 2272),
    Experiment("nm", "attention_unet", "baselines", "attention_unet", 2240),
    Experiment("nm", "threshold", "baselines", "threshold", 8320, seeds=1),
    Experiment("ct", "pst_unet", "pst_unet_kits19", None, 560),
    Experiment("ct", "pst_unet_no_fusion", "pst_unet_kits19", "no_fusion", 704),
    Experiment("ct", "ds_transunet", "baselines", "ds_transunet", 592),
    Experiment("ct", "unet_ct", "baselines", "unet_ct", 1248, seeds=1),
]
