"""Small CT cohorts that run without a network, and access to their tables."""

import nibabel as nib
import numpy as np

from custom_nets.cases.discovery import find_cases
from custom_nets.io.csv_tables import read_table, write_table
from custom_nets.jobs.cohort import run_cohort
from custom_nets.jobs.job_options import Job
from custom_nets.modality_interface import Segmentation
from custom_nets.modality_registry import CaseOverrides
from custom_nets.results.store import ResultStore
from tests.builders import make_torso_nifti

KIDNEY_HU, TUMOUR_HU = 180, 70
RIGHT_TUMOUR = np.s_[27:29, 9:11, 7:9]


class ThresholdModel:
    """Segments the torso phantom by its exact HU values."""

    identity = {"name": "threshold", "sha256": "0", "config_sha256": "0", "trained_on": "nothing"}

    def get_seen_in_training(self, cases):
        return {case.patient: False for case in cases}

    def describe_runtime(self):
        return {}

    def load(self):
        pass

    def segment_scan(self, scan):
        return Segmentation(np.select([scan.hu == KIDNEY_HU, scan.hu == TUMOUR_HU], [1, 2]).astype(np.uint8))


def write_ct(path, serial_number):
    """Write the torso phantom with a tumour in each kidney. `serial_number` makes its checksum unique."""
    image, _ = make_torso_nifti((8.0, 8.0, 8.0))
    hu = np.asarray(image.dataobj)
    hu[RIGHT_TUMOUR], hu[0, 0, 0] = TUMOUR_HU, -1000 + serial_number
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(hu, image.affine), path)
    return path


def segment_by_threshold(input_path, output_directory, overrides=None, **options):
    job = Job(store=ResultStore(output_directory), get_model=lambda modality: ThresholdModel(), **options)
    run_cohort(find_cases([input_path], CaseOverrides.parse(overrides or {})), job, worker_count=1)


def read_mask(case_directory):
    return np.asarray(nib.load(case_directory / "mask.nii.gz").dataobj).copy()


def overwrite_mask(case_directory, mask):
    """Save `mask` as an external editor does."""
    path = case_directory / "mask.nii.gz"
    nib.save(nib.Nifti1Image(mask, nib.load(path).affine), path)


def read_rows(output_directory):
    return {row["case"]: row for row in read_table(output_directory / "results.csv", "case")}


def add_remark(table_path, text, **cells):
    """Put `text` in the column `remark` of the one row that has `cells`."""
    rows = read_table(table_path, "case")
    (row,) = (row for row in rows if cells.items() <= row.items())
    row["remark"] = text
    header = table_path.read_text(encoding="utf-8").splitlines()[0].split(",")
    write_table(table_path, rows, list(dict.fromkeys([*header, "remark"])))
