"""The flags that concern the state of a case directory, and not its scan."""

from custom_nets.analysis.result_types import FlagCatalog

CASE_FLAGS = FlagCatalog(
    {
        "save_conflict": "This edit conflicted with another one. It was not applied or measured.",
        "rejected": "A reviewer has rejected this result.",
        "other_mask": "Not measured: {files}. Save a correction as {mask_file}, or give it with --mask.",
        "mask_resampled": "The mask was on another grid than the scan, and was resampled. Check its alignment.",
        "outdated": "Measured by another release. Run the command on its scan again.",
        "mask_changed": "The mask has changed since these values were measured. Run the command on its scan again.",
    }
)
