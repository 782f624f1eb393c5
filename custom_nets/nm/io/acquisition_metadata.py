"""Tracer, patient size, syringe counts and furosemide time from an NM header."""

import re

from pydicom.dataset import Dataset

from custom_nets.io.dicom import (
    compute_time_difference_s,
    get_first_item,
    get_tag_number,
    get_tag_values,
    get_time_of_day_s,
)
from custom_nets.nm.io.overrides import PlanarOverrides

TRACER_CODES = {"mag3": "446536001", "dtpa": "430276001"}
TRACER_NAMES = {
    "mag3": r"MAG[\W_]?(3|III)|MERTIATIDE|MERCAPTOACETYL",
    "dtpa": r"DTPA|PENTETATE",
    "dmsa": r"DMSA|SUCCIMER",
    "ec": r"\bEC\b|ETHYLENEDICYSTEINE",
}
YEARS_PER_UNIT = {"Y": 1, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


def get_syringe_calibration(drug: Dataset, energy_window_number: int) -> Dataset:
    """Return the calibration item of the energy window (PS3.3 C.8.4.10), or a single item without a window."""
    items = get_tag_values(drug, "CalibrationDataSequence")
    accepted_numbers = (energy_window_number, None) if len(items) == 1 else (energy_window_number,)
    return next((item for item in items if get_tag_number(item, "EnergyWindowNumber") in accepted_numbers), Dataset())


def read_acquisition_metadata(dataset: Dataset, energy_window_number: int = 1) -> PlanarOverrides:
    """Values outside their plausible range, such as a weight of 0, count as absent."""
    drug = get_first_item(dataset, "RadiopharmaceuticalInformationSequence")
    calibration = get_syringe_calibration(drug, energy_window_number)
    age = re.fullmatch(r"(\d+)([YMWD])", str(dataset.get("PatientAge") or "").strip())
    furosemide_s = get_furosemide_delay_s(
        dataset, get_injection_time_s(dataset) or get_time_of_day_s(dataset, "AcquisitionTime")
    )
    numbers = {
        "age_years": int(age[1]) * YEARS_PER_UNIT[age[2]] if age else None,
        "weight_kg": get_tag_number(dataset, "PatientWeight"),
        "height_cm": 100 * (get_tag_number(dataset, "PatientSize") or 0),
        "syringe_cps": get_tag_number(calibration, "SyringeCounts"),
        "residual_cps": get_tag_number(calibration, "ResidualSyringeCounts"),
        "furosemide_min": furosemide_s and furosemide_s / 60,
    }
    plausible = {
        name: value
        for name, value in numbers.items()
        if value is not None and PlanarOverrides.is_valid_value(name, value)
    }
    return PlanarOverrides.parse({"tracer": identify_tracer(drug), **plausible})


def identify_tracer(drug: Dataset) -> str | None:
    code = get_first_item(drug, "RadiopharmaceuticalCodeSequence")
    text = f"{drug.get('Radiopharmaceutical')} {code.get('CodeMeaning')}".upper()
    tracers = {name for name, pattern in TRACER_NAMES.items() if re.search(pattern, text)}
    tracers |= {name for name, value in TRACER_CODES.items() if value == code.get("CodeValue")}
    return tracers.pop() if len(tracers) == 1 else None


def get_activity_mbq(dataset: Dataset) -> float | None:
    """NM specifies MBq, but some writers use Bq as PET does."""
    activity = get_tag_number(
        get_first_item(dataset, "RadiopharmaceuticalInformationSequence"), "RadionuclideTotalDose"
    )
    return activity / 1e6 if activity and activity > 1e5 else activity


def get_injection_time_s(dataset: Dataset) -> float | None:
    """Return the time of day of the tracer injection."""
    return get_time_of_day_s(
        get_first_item(dataset, "RadiopharmaceuticalInformationSequence"), "RadiopharmaceuticalStartTime"
    )


def get_furosemide_delay_s(dataset: Dataset, start_s: float | None) -> float | None:
    """Return the furosemide time in seconds after the time of day `start_s`."""
    for item in get_tag_values(dataset, "InterventionDrugInformationSequence"):
        code = get_first_item(item, "InterventionDrugCodeSequence")
        name = f"{item.get('InterventionDrugName')} {code.get('CodeMeaning')}".upper()
        administered_s = get_time_of_day_s(item, "InterventionDrugStartTime")
        if re.search("FUROSEMID|FRUSEMID|LASIX", name) and administered_s is not None and start_s is not None:
            return compute_time_difference_s(start_s, administered_s)
    return None
