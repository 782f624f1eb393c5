"""Header evidence of an NM detector's view and image orientation."""

import re
from dataclasses import dataclass

import numpy as np
from pydicom.dataset import Dataset

from custom_nets.io.dicom import get_first_item, get_tag_number, get_tag_values

OBLIQUE = "oblique or lateral"
# PS3.16 CID 26. Postero-anterior and antero-posterior give an X-ray beam's direction, not a detector position.
VIEW_CODES = {"399001007": "posterior", "G-5216": "posterior", "399321004": "anterior", "G-5215": "anterior"}
VIEW_WORDS = {
    "posterior": {"POST", "POSTERIOR", "POSTERIEUR", "POSTERIORE", "DORSAL"},
    "anterior": {"ANT", "ANTERIOR", "ANTERIEUR", "ANTERIORE", "VENTRAL"},
    OBLIQUE: {"LPO", "RPO", "LAO", "RAO", "OBL", "OBLIQUE", "OBLIQUES", "LAT", "LATERAL", "LLAT", "RLAT"},
}
# "Post void" and the like name a time, not a view.
POST_AS_AFTER = r"POST[\W_]*(VOID|MIC|LASIX|FUROSEMID|DIURE|CAPTO|INJ|OP|TX|TRANSPL|STRESS|MIKT)\w*"
BEAM_DIRECTION = r"(POSTERO|ANTERO)[\W_]*(ANT|POST)\w*|(POSTERIOR-ANTERIOR|ANTERIOR-POSTERIOR)"
MIN_ALIGNMENT = 0.95  # Cosine between an image axis and a patient axis: within 18 degrees.


@dataclass(frozen=True)
class ViewEvidence:
    """The view that each tag implies, by tag name."""

    camera_positions: dict[str, str]
    """From the view code and Start Angle."""
    directions: dict[str, str]
    """The view that the image's directions imply, unless it is stored mirrored."""
    names: dict[str, str]
    """From free-text tags."""
    head_up: bool = True

    @property
    def statements(self) -> dict[str, str]:
        return self.camera_positions | self.directions | self.names

    @property
    def views(self) -> set[str]:
        return set(self.statements.values())

    def __str__(self) -> str:
        return ", ".join(f"{tag} indicates {view}" for tag, view in self.statements.items())


def parse_view_names(text: str) -> set[str]:
    text = re.sub(f"{POST_AS_AFTER}|{BEAM_DIRECTION}", "", text.upper())
    words = set(re.findall("[A-Z]+", re.sub(r"(POSTERIOR|ANTERIOR|POST|ANT)[\W_]*(?=OBL)", "", text)))
    return {view for view, names in VIEW_WORDS.items() if words & names}


def infer_view_from_angle(angle: float) -> str:
    """PS3.3 C.8.4.11: 0 degrees is at the patient's back."""
    cosine = np.cos(np.radians(angle))
    return OBLIQUE if abs(cosine) < MIN_ALIGNMENT else "posterior" if cosine > 0 else "anterior"


def infer_view_from_directions(rows_to_left: float, head_up: bool) -> str:
    """Seen from the front with the head up, a row ends at the patient's left."""
    if abs(rows_to_left) < MIN_ALIGNMENT:
        return OBLIQUE
    return "anterior" if (rows_to_left > 0) == head_up else "posterior"


def collect_view_evidence(dataset: Dataset, detector: Dataset, is_single_detector: bool) -> ViewEvidence:
    camera_positions, directions, names, head_up = {}, {}, {}, True
    code = get_first_item(detector, "ViewCodeSequence")
    coded = VIEW_CODES.get(str(code.get("CodeValue")))
    if len(code_views := {coded} if coded else parse_view_names(str(code.get("CodeMeaning") or ""))) == 1:
        camera_positions["the view code"] = code_views.pop()
    angles = [get_tag_number(item, "StartAngle") for item in get_tag_values(dataset, "DetectorInformationSequence")]
    angle = get_tag_number(detector, "StartAngle")
    if angle is not None and angles.count(angle) == 1:  # The same angle on two detectors is a placeholder.
        camera_positions["Start Angle"] = infer_view_from_angle(angle)
    letters = [str(value) for value in get_tag_values(dataset, "PatientOrientation")]
    if is_single_detector and len(letters) == 2 and letters[1][:1] in ("H", "F"):
        head_up = letters[1][0] == "F"
        directions["Patient Orientation"] = infer_view_from_directions({"L": 1, "R": -1}.get(letters[0], 0), head_up)
    cosines = np.array(get_tag_values(detector, "ImageOrientationPatient"), dtype=float)
    if len(cosines) == 6 and abs(cosines[5]) > MIN_ALIGNMENT:
        if directions and head_up != (cosines[5] < 0):
            directions["Patient Orientation"] = "that the head is at the other end"
        head_up = bool(cosines[5] < 0)
        directions["Image Orientation"] = infer_view_from_directions(cosines[0], head_up)
    for tag, keyword in (("Image ID", "ImageID"), ("Series Description", "SeriesDescription")):
        text = str(dataset.get(keyword) or "")
        # A name may describe both detectors or the series, so only Image ID identifies a single detector's view.
        if len(named_views := parse_view_names(text)) == 1 and (
            OBLIQUE in named_views or (is_single_detector and keyword == "ImageID")
        ):
            names[f"{tag} '{text}'"] = named_views.pop()
    return ViewEvidence(camera_positions, directions, names, head_up)
