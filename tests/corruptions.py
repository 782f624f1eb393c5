"""Seeded damage to each kind of input file, and the required response of the command line."""

import contextlib
import io
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from custom_nets.cli.main import main
from custom_nets.io.raster_images import write_palette_mask
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import make_torso_nifti, write_torso_series

NM = "--modality nm --view posterior"
INVALID_VALUES = [None, -1, 1e308, 2**40, float("nan"), "", "x", [], {}, [[1]], True]


@dataclass(frozen=True)
class Target:
    file: str
    command: str
    checksummed: bool = False
    """Then a result, if there is one, must be that of the undamaged file."""


TARGETS = [
    Target("study/study.dcm", "renogram study/study.dcm"),
    Target("series/S_1", "segment series --bundle {ct}"),
    Target("ct.nii", "segment ct.nii --bundle {ct}"),
    Target("ct.nii.gz", "segment ct.nii.gz --bundle {ct}", checksummed=True),
    Target("frame.png", f"segment frame.png {NM}", checksummed=True),
    Target("mask.png", "renogram study/study.dcm --mask mask.png", checksummed=True),
    Target("label.nii", "evaluate label.nii label.nii.gz"),
    Target("labelme.json", "renogram study/study.dcm --mask labelme.json"),
    Target("out/frame/result.json", f"segment frame.png {NM}"),
    Target("cases.csv", "renogram study/study.dcm --cases cases.csv --mask mask.png"),
]


def run_command(command):
    """The exit code and all that was printed."""
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        try:
            main([*command.split(), "--output", "out"])
        except SystemExit as stop:
            return stop.code, printed.getvalue()


def build_inputs(directory):
    simulated = simulate_study(2_000_009, tracer="dtpa", name="paper", matrix=64, transplant=False)
    save_study(simulated, directory / "study")
    write_palette_mask(directory / "mask.png", simulated.mask)
    Image.fromarray(simulated.study.frames[40].clip(0, 255).astype(np.uint8)).save(directory / "frame.png")
    write_torso_series(directory / "series", range(0, 20, 5), pixel_mm=10)
    for name, volume in zip(("ct", "label"), make_torso_nifti((10.0, 10.0, 20.0)), strict=True):
        nib.save(volume, directory / f"{name}.nii")
        nib.save(volume, directory / f"{name}.nii.gz")
    shapes = [
        {"label": "left", "points": [[18, 25], [28, 25], [28, 42], [18, 42]]},
        {"label": "right", "shape_type": "circle", "points": [[42, 33], [42, 40]]},
    ]
    (directory / "labelme.json").write_text(json.dumps({"shapes": shapes, "imageWidth": 64, "imageHeight": 64}))
    (directory / "cases.csv").write_text(
        "case,age_years,weight_kg,height_cm,syringe_cps,furosemide_min,frame_durations,pixel_mm\n"
        'study,50,70,170,20000,10,"30x2,60x20",6\n'
    )


def insert_invalid_value(node, rng):
    if isinstance(node, dict | list) and node and rng.random() < 0.85:
        key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = insert_invalid_value(node[key], rng)
        return node
    return INVALID_VALUES[rng.integers(len(INVALID_VALUES))]


def corrupt_file(path, rng):
    """Mostly near the start, where the header is."""
    data = bytearray(path.read_bytes())
    if path.suffix == ".json" and rng.random() < 0.7:
        return json.dumps(insert_invalid_value(json.loads(data), rng)).encode()
    max_offset = min(len(data), (352 if path.suffix == ".nii" else 3000) if rng.random() < 0.8 else len(data))
    damage_type = rng.integers(6)
    for offset in rng.integers(max_offset, size=rng.integers(1, 5)).tolist():
        length = int(rng.integers(1, 9))
        if damage_type == 0:
            del data[offset:]
        elif damage_type == 1:
            del data[offset : offset + length]
        elif damage_type == 2:
            data[offset:offset] = rng.bytes(length)
        elif damage_type == 3:
            data[offset] ^= 1 << int(rng.integers(8))
        elif damage_type == 4:
            data[offset : offset + length] = bytes([rng.choice([0, 127, 255])]) * length
        else:
            digits = [match.start() for match in re.finditer(rb"\d", data[:max_offset])] or [offset]
            data[digits[offset % len(digits)]] = rng.choice(list(b"09-e. "))
    return data


def read_mask_checksums():
    return [json.loads(path.read_bytes())["mask"]["sha256"] for path in Path("out").glob("*/result.json")]


def try_corruption(seed, source_directory, work_directory, ct_bundle):
    """Whether the damaged file gave a result. Anything but a complete result or a clear error fails an assertion."""
    target = TARGETS[seed % len(TARGETS)]
    command, is_rerun = target.command.format(ct=ct_bundle), target.file.startswith("out/")
    shutil.rmtree(work_directory, ignore_errors=True)
    shutil.copytree(source_directory, work_directory)
    with contextlib.chdir(work_directory):
        if target.checksummed or is_rerun:
            assert run_command(command)[0] == 0
            expected = read_mask_checksums()
        if not is_rerun:
            shutil.rmtree("out", ignore_errors=True)
        Path(target.file).write_bytes(corrupt_file(Path(target.file), np.random.default_rng(seed)))
        code, text = run_command(command)
        assert code in (0, 1), text
        assert code == 0 or "Error: " in text, text
        assert "unexpected fault" not in text, text
        assert not list(Path().rglob(".partial-*")), text
        for directory in Path("out").glob("*/"):
            assert all(any(directory.glob(name)) for name in ("result.json", "report.html", "mask.*")), text
        assert code or not target.checksummed or read_mask_checksums() == expected, (
            "Damage changed the result unnoticed."
        )
    return code == 0
