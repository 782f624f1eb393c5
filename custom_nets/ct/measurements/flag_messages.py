"""The message of each CT quality flag."""

from custom_nets.analysis.result_types import FlagCatalog

ORIENTATION_MISMATCHES = {
    "spine_anterior": "the spine lies in front",
    "lungs_inferior": "the lungs lie below the kidneys",
    "kidney_tilt_reversed": "the kidneys lean as if upside down",
    "liver_left": "the liver lies on the left",
}
SHAPE_ANOMALIES = {
    "low_solidity": "is ragged or hollow",
    "too_long": "is {length_mm:.0f} mm long",
    "flat_end": "ends in a flat step",
}
FLAGS = FlagCatalog(
    {
        "orientation": {
            cause: f"By the header's orientation {finding}, so left and right are unknown. "
            "Correct the header or, if the anatomy is so, pass --confirmed."
            for cause, finding in ORIENTATION_MISMATCHES.items()
        },
        "across_midline": "A kidney lies across the midline, as a horseshoe or pelvic kidney does. "
        "Only the total volume is given.",
        "side_not_found": "No {side} kidney was found. It may be absent or outside the scan.",
        "several_pieces": "The {side} kidney's volume is the sum of {component_count} separate components. Check each.",
        "unusual_size": "The {side} kidney is unusually large ({volume_ml:.0f} ml). Check its segmentation.",
        "cut_off": "The scan cuts off a kidney (side: {side}). Its volumes are those of the part in the scan.",
        "odd_shape": {
            cause: f"A kidney (side: {{side}}) {finding}. Its segmentation may include other tissue or miss a part."
            for cause, finding in SHAPE_ANOMALIES.items()
        },
        "lone_mass": "A mass touches no kidney. Check it: class 1 is kidney, 2 tumour and 3 cyst.",
        "unenhanced": "The scan seems unenhanced, so it cannot show small tumours. Finding none does not rule one out.",
        "views_disagree": "A mirrored, downscaled copy of the slices gives a different segmentation "
        "(Dice {view_dice:.2f}). Check the mask.",
        "tumour_candidate": "Possible tumours that are not counted: {count}. See the report's candidates.",
        "kidney_candidate": "Possible kidneys that are not counted: {count}. See the report's candidates.",
        "uneven_spacing": "The slice spacing is uneven, from {min_step_mm:.3g} to {max_step_mm:.3g} mm. The "
        "measurements allow for it, but mask.nii.gz has the mean step. In a viewer that uses the true slice "
        "positions, overlay mask_uniform.nii.gz.",
    }
)
