"""Reading the mask files in a case directory."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from custom_nets.io.atomic_files import compute_checksum, list_visible_children, wrap_read_errors
from custom_nets.io.atomic_publish import BACKUP_PREFIX
from custom_nets.io.masks import is_mask_file
from custom_nets.modality_interface import Scan, Segmentation
from custom_nets.modality_registry import get_modality
from custom_nets.results.case_result import RESULT_NAME, read_result
from custom_nets.results.stored_case import StoredCase

PROBABILITIES_PREFIX = "probabilities."
GENERATED_NAMES = ("mask.png", "mask.nii.gz", "image.png", RESULT_NAME)


def read_segmentation(stored: StoredCase, scan: Scan) -> Segmentation:
    """Return the current mask of `stored`, with its QC metadata and user-defined ROIs."""
    modality, result = get_modality(scan), stored.result
    segmentation = modality.masks.read_segmentation(stored.mask_path, scan)
    with wrap_read_errors(stored.directory / RESULT_NAME, "a result"):
        analysis = modality.analyses[result.settings.analysis]
        qc_metadata = analysis.read_qc_metadata(result.measurements, stored.is_mask_edited)
        return replace(
            segmentation,
            qc_metadata=qc_metadata,
            edited=stored.is_mask_edited,
            regions=result.review.decode_regions(segmentation.mask.shape),
            is_resampled=segmentation.is_resampled or (result.mask.resampled and not stored.is_mask_changed),
        )


def find_other_masks(directory: Path, input_paths: Collection[Path]) -> dict[str, str]:
    """Return the checksums, by name, of the files in `directory` that may be corrections saved under another name."""
    checksums = {
        path.name: compute_checksum([path])
        for path in (list_visible_children(directory) if directory.is_dir() else ())
        if path.name not in GENERATED_NAMES
        and not path.name.startswith((BACKUP_PREFIX, PROBABILITIES_PREFIX))
        and path.is_file()
        and (is_mask_file(path) or "mask" in path.name.lower())
        and path.resolve() not in map(Path.resolve, input_paths)
    }
    generated = read_result(directory / RESULT_NAME).files if checksums and (directory / RESULT_NAME).exists() else {}
    return {name: checksum for name, checksum in checksums.items() if generated.get(name) != checksum}
