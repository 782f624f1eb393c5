"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Modality(StrEnum):
    nm = "nm"
    ct = "ct"


class View(StrEnum):
    posterior = "posterior"
    anterior = "anterior"


class Tracer(StrEnum):
    mag3 = "mag3"
    dtpa = "dtpa"
    dmsa = "dmsa"
    ec = "ec"


Inputs = Annotated[list[Path], Argument(help="Files, DICOM directories, or directories of cases.", show_default=False)]
Output = Annotated[Path, Option("--output", "-o", help="The output directory. Each case gets a subdirectory.")]
ModalityOverride = Annotated[
    Modality | None,
    Option("--modality", case_sensitive=False, help="For PNG and JPEG. A volume file is CT by default."),
]
ViewOverride = Annotated[
    View | None, Option("--view", case_sensitive=False, help="For scintigraphy whose header does not say.")
]
Mirrored = Annotated[
    bool | None, Option("--mirrored/--not-mirrored", help="Whether scintigraphy is stored as its view's mirror image.")
]
Confirmed = Annotated[
    bool | None,
    Option(
        "--confirmed/--not-confirmed", help="You have checked that these are kidneys, and that the sides are right."
    ),
]
FrameDurations = Annotated[str | None, Option(help="Seconds, such as 10 or 30x2,60x20, if the header lacks them.")]
PixelSize = Annotated[float | None, Option(help="For a PNG or JPEG image, or a header without a pixel size.")]
Transplant = Annotated[
    bool | None, Option("--transplant/--no-transplant", help="Use the anterior detector, and expect one graft.")
]
Bundle = Annotated[list[str] | None, Option(help="A run, or a shipped bundle's name. Several form an ensemble.")]
Probabilities = Annotated[bool, Option("--probabilities", help="Also write the network's probabilities.")]
CaseList = Annotated[Path | None, Option("--cases", help="A CSV file with a row of metadata overrides for each case.")]
Dicom = Annotated[bool, Option("--dicom", help="Also write the result as DICOM, in the source's study.")]
Identifiers = Annotated[
    bool, Option("--identifiers", help="Put the patient ID, accession number and date into the results.")
]
Mask = Annotated[Path | None, Option("--mask", help="Measure from your own mask: NIfTI, NRRD, MHA, PNG, LabelMe.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Segment again. Your own masks are backed up.")]
ResetOverrides = Annotated[
    bool, Option("--reset-overrides", help="Discard the overrides that earlier runs and reviews stored.")
]
Exact = Annotated[bool, Option("--exact", help="Float32, without the optimisations. Slower.")]
Shard = Annotated[
    str | None, Option(help="K/N, with K from 1 to N: this job's shard of a cohort, in a shared --output.")
]
Workers = Annotated[int | None, Option(min=1, help="Cases at a time. The default suits the cores and the memory.")]
