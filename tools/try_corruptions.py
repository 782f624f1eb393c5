"""Runs damaged files with capped memory and time: python -m tools.try_corruptions [COUNT [FIRST_SEED]]."""

import faulthandler
import resource
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_PST, train_bundle
from tests.corruptions import TARGETS, build_inputs, try_corruption

MAX_DATA_BYTES, TIMEOUT_S = 4 << 30, 20


def main(count: int = 2000, first_seed: int = 0) -> None:
    outcomes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        build_inputs(directory / "clean")
        bundle = train_bundle(
            "pst_unet_kits19", directory, dataset_dir=write_kits_dataset(directory / "kits", 3), **TINY_PST
        )
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES,) * 2)
        for seed in range(first_seed, first_seed + count):
            faulthandler.dump_traceback_later(TIMEOUT_S, exit=True)
            try:
                outcomes[
                    "results" if try_corruption(seed, directory / "clean", directory / "work", bundle) else "refusals"
                ] += 1
            except Exception:
                outcomes["errors"] += 1
                print(f"Seed {seed}, {TARGETS[seed % len(TARGETS)].file}: {traceback.format_exc(-2)}", flush=True)
        faulthandler.cancel_dump_traceback_later()
    print(dict(outcomes))
    sys.exit(bool(outcomes["errors"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
