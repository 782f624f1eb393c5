"""`kidneyseg segment` and `kidneyseg renogram`."""

import sys
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from custom_nets.cli import options

EXPORT_OPTIONS = ("dicom", "mesh", "seg_nrrd", "probabilities")


def segment(
    inputs: options.Inputs,
    output: options.Output,
    modality: options.ModalityOverride = None,
    view: options.ViewOverride = None,
    mirrored: options.Mirrored = None,
    mask: options.Mask = None,
    bundle: options.Bundle = None,
    cases: options.CaseList = None,
    orientation: Annotated[
        str | None, Option(help="Such as LPS, for a volume file with no orientation, or two that differ.")
    ] = None,
    pass_number: Annotated[
        int | None, Option(min=1, help="Only this pass, from 1, of an Enhanced CT file that contains several.")
    ] = None,
    frame_durations: options.FrameDurations = None,
    pixel_mm: options.PixelSize = None,
    transplant: options.Transplant = None,
    confirmed: options.Confirmed = None,
    dicom: options.Dicom = False,
    mesh: Annotated[bool, Option("--mesh", help="Also write a CT's surfaces as STL files.")] = False,
    seg_nrrd: Annotated[
        bool, Option("--seg-nrrd", help="Also write a CT's kidneys and lesions as named segments for 3D Slicer.")
    ] = False,
    probabilities: options.Probabilities = False,
    identifiers: options.Identifiers = False,
    overwrite: options.Overwrite = False,
    reset_overrides: options.ResetOverrides = False,
    exact: options.Exact = False,
    shard: options.Shard = None,
    workers: options.Workers = None,
) -> None:
    """Segment kidneys in scintigraphy, or segment and measure kidneys, tumours and cysts in CT."""
    process_inputs(**locals())


def renogram(
    inputs: options.Inputs,
    output: options.Output,
    view: options.ViewOverride = None,
    mirrored: options.Mirrored = None,
    mask: options.Mask = None,
    bundle: options.Bundle = None,
    cases: options.CaseList = None,
    frame_durations: options.FrameDurations = None,
    pixel_mm: options.PixelSize = None,
    tracer: Annotated[options.Tracer | None, Option(case_sensitive=False, help="If the header does not say.")] = None,
    furosemide_min: Annotated[float | None, Option(help="When furosemide was given, after the tracer.")] = None,
    uptake_window: Annotated[str | None, Option(help="Seconds for the split function. The default is 60-120.")] = None,
    background: Annotated[
        Literal["perirenal", "lateral", "subrenal", "none"] | None,
        Option(case_sensitive=False, help="The background ROI. The default is perirenal."),
    ] = None,
    site_defaults: Annotated[
        Path | None,
        Option(envvar="KIDNEYSEG_SITE_DEFAULTS", help="A TOML file that sets background and uptake_window."),
    ] = None,
    transplant: options.Transplant = None,
    confirmed: options.Confirmed = None,
    dicom: options.Dicom = False,
    probabilities: options.Probabilities = False,
    identifiers: options.Identifiers = False,
    overwrite: options.Overwrite = False,
    reset_overrides: options.ResetOverrides = False,
    exact: options.Exact = False,
    shard: options.Shard = None,
    workers: options.Workers = None,
) -> None:
    """Measure split function, drainage and GFR in a dynamic study, or split function in a static one."""
    process_inputs(**locals(), modality="nm", analysis="renogram")


def process_inputs(
    inputs: list[Path],
    cases: Path | None,
    bundle: list[str] | None,
    exact: bool,
    shard: str | None,
    workers: int | None,
    output: Path,
    site_defaults: Path | None = None,
    **arguments: Any,
) -> None:
    """Each of `arguments` is a field of `CaseOverrides` or of `Job`, or one of `EXPORT_OPTIONS`."""
    from custom_nets.bundle.model import ModelProvider
    from custom_nets.cases.discovery import find_cases
    from custom_nets.cli.import_optimization import import_monai_without_extras
    from custom_nets.jobs.cohort import run_cohort
    from custom_nets.jobs.job_options import Job
    from custom_nets.modality_registry import CaseOverrides
    from custom_nets.results.store import ResultStore

    if site_defaults:
        from custom_nets.nm.io.site_defaults import read_site_defaults

        arguments |= {name: value for name, value in read_site_defaults(site_defaults).items() if not arguments[name]}
    overrides = CaseOverrides.parse({field.name: arguments.pop(field.name, None) for field in fields(CaseOverrides)})
    exports = tuple(name for name in EXPORT_OPTIONS if arguments.pop(name, False))
    warnings: list[str] = []
    try:
        input_cases = find_cases(inputs, overrides, cases, skip=output, on_warning=warnings.append)
    finally:
        for warning in warnings:
            print(warning, file=sys.stderr)
    models = ModelProvider(bundle or (), {"exact": exact}, import_monai_without_extras)
    job = Job(
        store=ResultStore(output),
        get_model=models,
        bundles=models.paths,
        exports=exports,
        warnings=tuple(warnings),
        **arguments,
    )
    run_cohort(input_cases, job, shard, workers)
