"""The message of each scintigraphy flag, by code."""

from custom_nets.analysis.result_types import FlagCatalog

NOT_RENAL = "This may not be a renal study."
CONFIRM = "If you have checked it, specify --confirmed."
SET_DURATIONS = "If the header's timing is wrong, specify --frame-durations."
UNCERTAINTY = "The standard error of split function is {error_points:.0f} points."

FLAGS = FlagCatalog(
    {
        "anterior_view": "Native kidneys are attenuated in the anterior view, and overlapped by the liver.",
        "background_outside_body": "The {side} background ROI is {outside_percent:.0f}% outside the body. Redraw it.",
        "cut_by_edge": "The edge of the field of view truncates the {side} kidney.",
        "extravasation": "The injection site retains {field_percent:.0f}% of the counts in the field of view at 2 to "
        "3 min, which suggests extravasation. It is excluded from all ROIs. Drainage may appear delayed.",
        "faint_curve": "The {side} kidney has low contrast against its background, so its drainage is uncertain.",
        "frames_reversed": "The frames are stored in reverse order, as dcm2niix writes them, and were reordered. "
        "By the tracer's flow, the head is at the {head_edge} of the stored image. Check the laterality.",
        "horseshoe": "The lower poles are joined, as in a horseshoe kidney. Check the division at the isthmus.",
        "injection_site": "The injection site is in the field of view. It is excluded from time zero and all ROIs.",
        "late_image": "A static image after the first minutes, such as one after voiding, shows no split function. "
        "If the tracer is DMSA, specify --tracer dmsa.",
        "low_counts": f"Counts are low. {UNCERTAINTY}",
        "low_kidney": {
            cause: "The {side} kidney is {offset_lengths:.1f} kidney lengths below the other, so it may be ectopic and "
            f"at another depth. {consequence}"
            for cause, consequence in {
                "one_view": "Split function needs the opposite view, or left_depth_cm and right_depth_cm.",
                "two_views": "Split function is the geometric mean of both views.",
                "depths": "Split function is corrected for the specified depths.",
            }.items()
        },
        "lower_moiety": "Activity accumulates directly below the {side} kidney. It is counted as the lower moiety of a "
        "duplex kidney. If it is not, draw that kidney with its pelvis.",
        "methods_disagree": "The integral and Rutland-Patlak methods differ by {difference_points:.0f} points.",
        "missed_bolus": {
            "kidneys_full": "The kidneys were already full in the first frame, so time zero is unknown.",
            "late_start": "The acquisition started after the tracer arrived. Times are relative to its start.",
        },
        "movement": {
            "during_uptake": "The patient moved by {shift_mm:.0f} mm near {time_min:.0f} min, during the uptake phase.",
            "corrected": "The patient moved by {shift_mm:.0f} mm near {time_min:.0f} min. The frames are realigned.",
        },
        "no_background": "No pixels are available for a background ROI around the {side} kidney.",
        "not_counts": "The intensities of a PNG or JPEG need not be proportional to counts. Use the DICOM file.",
        "not_measurable": "{reason}",
        "not_photopeak": "The energy window does not contain the Tc-99m photopeak at 140 keV. Use the photopeak file.",
        "not_renal": {
            "no_kidney": f"No kidney was found. {NOT_RENAL}",
            "no_contrast": f"No segmented region exceeds its background. {NOT_RENAL}",
            "no_uptake": f"The segmented regions wash out like blood pools, without uptake. {NOT_RENAL}",
            "size": "The {side} mask covers {area_cm2:.0f} cm², which is not the size of a kidney.",
        }
        | {
            cause: f"{NOT_RENAL} {evidence} {CONFIRM}"
            for cause, evidence in {
                "header": "The header names {organ}.",
                "too_large": "A mask of {area_cm2:.0f} cm² is too large for a kidney.",
                "too_close": "The two masks are as close together as lungs or thyroid lobes.",
                "extrarenal_uptake": "An organ of {area_cm2:.0f} cm² beside the masks has similar uptake.",
                "anterior_unpaired": "This anterior view shows no pair of kidneys. A graft needs --transplant.",
            }.items()
        },
        "other_injection": "{file} is from another injection, and is skipped. Pass it separately.",
        "poor_contrast": "The {side} kidney has only {ratio:.1f} times the counts of its background.",
        "several_views": "Of {view_count} {view} views, only {file} is measured. Pass another separately.",
        "side_not_found": {
            "not_searched": "No {side} kidney was found.",
            "searched": "No {side} kidney was found. It may be absent or barely functioning: the counts in its "
            "expected bed allow at most {upper_limit_percent:.0f}% of the function. If it is visible, draw it.",
        },
        "sides_in_doubt": {
            "anterior_counts": f"The kidneys have far more counts in the anterior view, so the views and sides may be "
            f"swapped. {CONFIRM}",
            "position": "The mask of the {side} kidney is on the other side of the body. Check its label and the view. "
            + CONFIRM,
        },
        "timing_gap": {
            "gap": "The header specifies a gap of {gap_s:.0f} s after {start_s:.0f} s of acquisition. " + SET_DURATIONS,
            "cumulative": "A Phase Delay equals the time since the acquisition started, so it is read as cumulative "
            "and not as a gap. " + SET_DURATIONS,
        },
        "uneven_background": f"A kidney has low contrast against an uneven background. {UNCERTAINTY}",
        "view_left_out": "The {view} view may be stored mirrored, so it is skipped. Specify --mirrored or "
        "--not-mirrored.",
    }
)
