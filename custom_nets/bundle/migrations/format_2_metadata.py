"""From the `metadata.json` of bundle formats 1 and 2, whose provenance is prose, to the `data_sources` of format 3."""

import re
from pathlib import Path
from typing import Any

from custom_nets.cases.splits import read_split

KITS_DIRECTORIES = {"kits19", "kits21", "kits23", "kits-slices", "kits-tumour-crops"}
KITS = {
    "name": "KiTS",
    "licence": "CC-BY-NC-SA-4.0",
    "credit": "Images and labels by the organisers and annotators of the KiTS challenge (Heller et al., "
    "arXiv 1912.01054; https://kits-challenge.org).",
    "public": True,
}
BTCV = {
    "name": "BTCV",
    "licence": "CC-BY-4.0",
    "credit": "Scans of the challenge Multi-Atlas Labeling Beyond the Cranial Vault (Landman et al., 2015; "
    "Vanderbilt University), with the labels of its raters.",
    "public": True,
}
SIMULATED = {"name": "simulated", "licence": "Apache-2.0", "public": True}
PATIENT_PATTERNS = {"KiTS": r"case_\d{5}", "BTCV": r"btcv\d{4}"}


def migrate_metadata(metadata: dict[str, Any], root: Path) -> dict[str, Any]:
    """Format 2 took any patient named like a KiTS case to be one, so a private run's own patients are dropped.

    A CT run retains the KiTS licence, because its directory may have held KiTS under another name.
    """
    is_ct = metadata["network_data_format"]["inputs"]["image"]["modality"] == "CT"
    is_restricted = is_ct and metadata["licence"] == KITS["licence"]
    private = {"name": "private data", "licence": KITS["licence"] if is_restricted else "Unstated"}
    sources = [identify_source(name) or private for name in re.split(", then | and ", metadata["data_source"])]
    patients = metadata["public_training_cases"]
    if private in sources and (root / "split.csv").exists():
        patients = sorted(set(patients) - read_split(root / "split.csv").keys())
    data_sources = [
        source | {"patients": [patient for patient in patients if re.fullmatch(pattern, patient)]}
        if (pattern := PATIENT_PATTERNS.get(name))
        else source
        for name, source in {str(source["name"]): source for source in sources}.items()
    ]
    kept = {key: value for key, value in metadata.items() if key != "public_training_cases"}
    return kept | {"data_sources": data_sources}


def identify_source(directory_name: str) -> dict[str, Any] | None:
    if directory_name == "simulated" or directory_name.endswith(" (simulated)"):
        return SIMULATED
    return KITS if directory_name in KITS_DIRECTORIES else BTCV if directory_name == "btcv" else None
