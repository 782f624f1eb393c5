"""The body part that an NM header names. These tags are free text or defaults, so they may be wrong."""

import re
import unicodedata

from pydicom.dataset import Dataset

from custom_nets.io.dicom import get_first_item, get_tag_values
from custom_nets.nm.io.study import BodyPart

RENAL_PATTERN = (
    r"\bRENAL|\bRENO|KIDNEY|\bREINS?\b|\bNIER|NEPHRO|NEFRO|BOBREK|RINON|\bNEREK|\bNJUR|\bNYRE"
    r"|MAG ?(3|III)|MERTIATIDE|DMSA|SUCCIMER|\bEC\b|ETHYLENEDICYSTEINE"
)
OTHER_ORGANS = {
    "the liver or gallbladder": r"LIVER|HEPAT|GALL ?BL|BILIAR|CHOLE|\bFOIE|LEBER|(H|DIS|BR)IDA|FENIN|COLLOID|PHYTAT",
    "the thyroid": r"THYR|TIROI|SCHILDDR|\bNECK\b|SALIVA|IODIDE",
    "the lungs": r"\bLUNG|PULMON|POUMON|VENTILAT|\bMAA\b|MACROAGG|MACROSALB|TECHNEGAS|AEROSOL",
    "bone": r"\bBONES?\b|SKELET|\bH?[MH]DP\b|\bDPD\b|DRONATE",
    "the heart": r"CARDI|\bHEART\b|MIBI\b|TETROFOSMIN|\bMUGA\b",
    "another organ": r"BRAIN|GASTRIC|MECKEL|LYMPH|SENTINEL|MIBG|OCTREO|CYSTOGRA",
}
AUXILIARY_IMAGE_PATTERN = r"INJ\w* SITE|SYRINGE|\bSTANDARD\b|\bMARKERS?\b|PIN ?HOLE|\bFLOOD\b"
LATE_VIEW_PATTERN = r"VOID|MICT|MIKT|POST ?MIC|UPRIGHT|\bERECT|GRAVITY"


def normalise_text(*texts: object) -> str:
    ascii_text = unicodedata.normalize("NFKD", " ".join(str(text) for text in texts if text)).encode("ascii", "ignore")
    return re.sub(r"[\W_]+", " ", ascii_text.decode().upper())


def get_series_names(dataset: Dataset) -> str:
    return normalise_text(dataset.get("ImageID"), dataset.get("SeriesDescription"))


def read_body_part(dataset: Dataset) -> BodyPart:
    drug = get_first_item(dataset, "RadiopharmaceuticalInformationSequence")
    codes = [
        *get_tag_values(drug, "RadiopharmaceuticalCodeSequence"),
        *get_tag_values(dataset, "AnatomicRegionSequence"),
    ]
    text = normalise_text(
        get_series_names(dataset),
        *(dataset.get(keyword) for keyword in ("BodyPartExamined", "StudyDescription", "ProtocolName")),
        drug.get("Radiopharmaceutical"),
        *(code.get("CodeMeaning") for code in codes),
    )
    other = next((organ for organ, pattern in OTHER_ORGANS.items() if re.search(pattern, text)), None)
    return BodyPart(renal=bool(re.search(RENAL_PATTERN, text)), other=other)


def is_auxiliary_image(dataset: Dataset) -> bool:
    """Return whether this is a pinhole view, or an image of the injection site, syringe or the like."""
    pinhole = any(
        item.get("CollimatorType") == "PINH" for item in get_tag_values(dataset, "DetectorInformationSequence")
    )
    return pinhole or bool(re.search(AUXILIARY_IMAGE_PATTERN, get_series_names(dataset)))


def is_late_view(dataset: Dataset) -> bool:
    return bool(re.search(LATE_VIEW_PATTERN, get_series_names(dataset)))
