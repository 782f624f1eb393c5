"""From result format 2 to 3."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

REASON_CODES = {
    "It is flat, as the last slice of a pole is.": "flat",
    "The network is unsure of it.": "low_confidence",
    "It fills over half of the body's section.": "too_large",
    "It is too small or too flat for a kidney.": "implausible_shape",
    "It is a mass without a kidney, as a bladder or a gallbladder would be.": "isolated_mass",
    "It is far brighter than the kidney, as bone or a filled bowel is.": "high_attenuation",
    "It lies apart from the kidneys, and is shorter or less sure than they are.": "extrarenal",
    "It is even and as dark as fluid, so it counts as a cyst.": "fluid_attenuation",
    "It is as bright as excreted contrast.": "excreted_contrast",
    "It is too small to judge.": "too_small",
}


def migrate_result(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    settings, files = document["settings"], document["files"]
    exports = {
        "dicom": "segmentation.dcm" in files or "summary.dcm" in files,
        "mesh": "meshes" in document,
        "probabilities": any(name.startswith("probabilities.") for name in files),
    }
    migrated = {key: value for key, value in document.items() if key != "code_sha256"} | {
        "algorithm_versions": {},
        "case_id": f"c{document['input']['sha256'][:15]}",
        "flags": [flag | {"parameters": {}} for flag in document["flags"]],
        "settings": {"stated": settings["stated"], "mask_sha256": settings["mask_sha256"]}
        | convert_options(exports | {"renogram": settings["renogram"]}),
    }
    for key in document.keys() & {"tumours", "cysts"}:
        migrated[key] = [
            lesion | {"lesion_id": create_lesion_id(lesion.get("voxel") or [key, index])}
            for index, lesion in enumerate(document[key])
        ]
    if "candidates" in document:
        migrated["candidates"] = [
            candidate | {"reason_code": REASON_CODES.get(candidate["doubt"], "unknown")}
            for candidate in document["candidates"]
        ]
    return migrated


def migrate_failure(document: dict[str, Any]) -> dict[str, Any]:
    options = document["options"]
    return document | convert_options(options) | {key: options[key] for key in ("bundles", "identifiers")}


def convert_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "analysis": "renogram" if options["renogram"] else "segment",
        "exports": [name for name in ("dicom", "mesh", "probabilities") if options[name]],
    }


def create_lesion_id(location: list[Any]) -> str:
    return "L" + hashlib.sha256(",".join(map(str, location)).encode()).hexdigest()[:6]
