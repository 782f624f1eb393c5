"""A simulated patient under a camera: expected counts at any time, and the ground truth."""

from dataclasses import dataclass, field

import numpy as np

from custom_nets.nm.simulation.anatomy import SIDES, sample_anatomy, sample_body_canvas
from custom_nets.nm.simulation.camera import Camera, compute_transmission, sample_camera
from custom_nets.nm.simulation.kinetics import sample_dynamic_kinetics, sample_static_kinetics
from custom_nets.nm.simulation.protocols import Protocol
from custom_nets.nm.simulation.shapes import Rng, sample_log_uniform

MIN_CANVAS_SIZE = 128


@dataclass(frozen=True)
class Source:
    emitted: np.ndarray
    """Counts a second and pixel, before attenuation, where `curve` is 1."""
    depth_mm: float
    """From the back."""
    curve: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Phantom:
    """Every image is in canonical orientation: head up, the patient's left on the left, whatever the view."""

    camera: Camera
    sources: dict[str, Source]
    body_depth_mm: float
    size: float
    """1 for an adult."""
    coverage: np.ndarray
    """(2, rows, columns): the fraction of each pixel in the left and in the right kidney."""
    uptake: dict[str, float]
    excreted_fraction: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def mask(self) -> np.ndarray:
        return np.where(self.coverage.max(axis=0) >= 0.5, self.coverage.argmax(axis=0) + 1, 0).astype(np.uint8)

    def project_source(self, name: str, view: str) -> np.ndarray:
        source = self.sources[name]
        depth_mm = source.depth_mm if view == "posterior" else self.body_depth_mm - source.depth_mm
        return self.camera.project_source(source.emitted, depth_mm)

    def integrate_activity(self, name: str, starts_s: np.ndarray, ends_s: np.ndarray) -> np.ndarray:
        """The integral of a source's curve over each interval, in seconds from the arrival."""
        total = np.concatenate([[0], np.cumsum(self.sources[name].curve)])
        seconds = np.arange(len(total))
        return np.maximum(np.interp(ends_s, seconds, total) - np.interp(starts_s, seconds, total), 0)

    def compute_expected_counts(self, view: str, starts_s: np.ndarray, ends_s: np.ndarray) -> np.ndarray:
        exposures = {name: self.integrate_activity(name, starts_s, ends_s).astype(np.float32) for name in self.sources}
        names = [name for name in exposures if name == "body" or exposures[name].any()]
        images = np.stack([self.project_source(name, view) for name in names])
        return np.maximum(
            np.einsum("st,sij->tij", np.stack([exposures[name] for name in names]), images, optimize=True), 0
        )

    def compute_kidney_counts(
        self, side: str, view: str | None, starts_s: np.ndarray, ends_s: np.ndarray
    ) -> np.ndarray:
        """Expected counts from one kidney in each interval. Without a view, as if nothing were attenuated."""
        counts = np.zeros(len(starts_s))
        for name in {f"{side} parenchyma", f"{side} pelvis"} & self.sources.keys():
            image = self.project_source(name, view) if view else self.camera.bin_image(self.sources[name].emitted)
            counts += float(image.sum()) * self.integrate_activity(name, starts_s, ends_s)
        return counts


def sample_phantom(rng: Rng, protocol: Protocol, seconds: int, disease: str | None = None) -> Phantom:
    """Its curves last `seconds` from the arrival."""
    size = rng.uniform(0.42, 0.85) if rng.random() < 0.2 else rng.uniform(0.9, 1.08)
    # An adult kidney is about 108 mm long, so it fills from a tenth to a half of these fields.
    adult_field_mm = (
        rng.triangular(330, 420, 620)
        if rng.random() < 0.8
        else sample_log_uniform(rng, 210, 1080 if size < 0.85 else 620)
    )
    camera = sample_camera(
        rng, protocol.matrix, float(np.clip(adult_field_mm * size, 0.95 * protocol.matrix, 9.6 * protocol.matrix))
    )
    canvas = sample_body_canvas(rng, max(protocol.matrix, MIN_CANVAS_SIZE), camera.field_mm / size, protocol.transplant)
    anatomy = sample_anatomy(rng, canvas, protocol.transplant, disease)
    if protocol.tracer == "dmsa":
        kinetics = sample_static_kinetics(rng, anatomy, seconds)
    else:
        kinetics = sample_dynamic_kinetics(rng, anatomy, protocol.tracer, seconds, protocol.furosemide_s)
    # Counts a second from the trunk: about 12 a minute in a 3.3 mm pixel.
    rate = (
        0.2 * (camera.pixel_mm / 3.3) ** 2 * rng.lognormal(0, 0.55) * (0.6 if protocol.tracer == "dmsa" else 1) / size
    )
    body_mm = anatomy.depth_mm * size
    components = {
        name: (organ.thickness, organ.depth * body_mm, organ.depth * body_mm) for name, organ in anatomy.organs.items()
    }
    coverage = np.zeros((2, camera.matrix, camera.matrix), dtype=np.float32)
    reference_depth_mm = (0.4 if protocol.transplant else 0.33) * body_mm
    for side, kidney in anatomy.kidneys.items():
        coverage[list(SIDES).index(side)] = camera.bin_image(kidney.mask.astype(np.float32)) * camera.sensitive
        for part in ("parenchyma", "pelvis", "ureter"):
            components[f"{side} {part}"] = (getattr(kidney, part), kidney.depth_mm * size, reference_depth_mm)
    # Curves are posterior count rates at the reference depth, so its attenuation is divided out.
    sources = {
        name: Source(
            (thickness * (rate / compute_transmission(reference_mm))).astype(np.float32),
            depth_mm,
            kinetics.curves[name],
        )
        for name, (thickness, depth_mm, reference_mm) in components.items()
        if name in kinetics.curves
    }
    return Phantom(
        camera=camera,
        sources=sources,
        body_depth_mm=body_mm,
        size=size,
        coverage=coverage,
        uptake=kinetics.uptake,
        excreted_fraction=kinetics.excreted_fraction,
    )
