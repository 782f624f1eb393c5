"""Regions from a point or a diameter that a user indicates. Arrays are (slices, rows, columns)."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, spatial

RAY_STEP_MM = 1.0
PLANAR_RAY_COUNT, VOLUME_RAY_COUNT = 72, 400
ITERATION_COUNT = 3
SHAPE_PENALTY = 1.0
"""The cost of a ray that deviates from its neighbours by the whole radius, in radii of full evidence."""

type Box = tuple[slice, ...]


@dataclass(frozen=True)
class Prompt:
    """A click (`start` equals `end`) or a drag across a diameter, as voxel indices."""

    start: np.ndarray
    end: np.ndarray
    label: int
    spacing_mm: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return (self.start + self.end) // 2

    @property
    def radius_mm(self) -> float | None:
        """None for a click."""
        return float(np.linalg.norm((self.end - self.start) * self.spacing_mm)) / 2 or None

    def get_box(self, radius_mm: float) -> tuple[Box, np.ndarray]:
        """Return the box of `radius_mm` around `centre`, and the index of `centre` within that box."""
        extent = np.ceil(radius_mm / self.spacing_mm).astype(int)
        first = np.maximum(self.centre - extent, 0)
        return tuple(map(slice, first, self.centre + extent + 1, strict=True)), self.centre - first


def compute_distances_mm(shape: tuple[int, ...], centre: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    axes = zip(np.indices(shape, np.float32, sparse=True), centre.tolist(), spacing_mm.tolist(), strict=True)
    return np.sqrt(np.asarray(sum(((indices - origin) * step_mm) ** 2 for indices, origin, step_mm in axes)))


def select_component(mask: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return the connected component of `mask` that contains `index`; it is empty if `mask` is False there."""
    components, _ = ndimage.label(mask)
    return mask & (components == components[tuple(index)])


def create_ray_directions(is_planar: bool) -> np.ndarray:
    """Return evenly spread unit vectors, on a circle or on a Fibonacci sphere."""
    if is_planar:
        heights, angles = np.zeros(PLANAR_RAY_COUNT), np.linspace(0, 2 * np.pi, PLANAR_RAY_COUNT, endpoint=False)
    else:
        heights, angles = np.linspace(-1, 1, VOLUME_RAY_COUNT), np.arange(VOLUME_RAY_COUNT) * np.pi * (3 - 5**0.5)
    in_plane = np.sqrt(1 - heights**2)
    return np.column_stack([heights, in_plane * np.sin(angles), in_plane * np.cos(angles)])


def fit_star_region(
    evidence: np.ndarray, centre: np.ndarray, spacing_mm: np.ndarray, max_radius_mm: float, radius_mm: float | None
) -> np.ndarray:
    """Return the smooth star-convex region around `centre` that collects the most `evidence`.

    `evidence` is about 1 inside the object and negative outside. Each ray is tied to its neighbours, so the region
    does not leak through a gap in the boundary. A `radius_mm` from the user replaces the estimate of the size.
    """
    directions = create_ray_directions(len(evidence) == 1)
    similarity = directions @ directions.T
    weights = np.exp(12 * (similarity - 1))
    weights /= weights.sum(axis=1, keepdims=True)
    steps_mm = np.arange(RAY_STEP_MM, max_radius_mm, RAY_STEP_MM)
    origin = centre.astype(float)
    for iteration in range(ITERATION_COUNT):
        points = origin + directions[:, None] * steps_mm[:, None] / spacing_mm
        samples = ndimage.map_coordinates(evidence, np.moveaxis(points, -1, 0), order=1, cval=-1)
        gains = samples.cumsum(axis=1) * RAY_STEP_MM
        size_mm = radius_mm or float(np.median(steps_mm[gains.argmax(axis=1)]))
        radii_mm = np.full(len(directions), size_mm)
        for _ in range(1 if radius_mm else ITERATION_COUNT):
            penalties = SHAPE_PENALTY * (4 if radius_mm else 1) * (steps_mm - radii_mm[:, None]) ** 2 / size_mm
            radii_mm = weights @ steps_mm[(gains - penalties).argmax(axis=1)]
        if radius_mm or iteration == ITERATION_COUNT - 1:
            break
        origin += (directions * radii_mm[:, None]).mean(axis=0) / spacing_mm  # A click is rarely at the centre.
    distances_mm = compute_distances_mm(evidence.shape, origin, spacing_mm)
    region = distances_mm <= radii_mm.min()
    shell = np.nonzero(~region & (distances_mm <= radii_mm.max()))
    shell_directions = (np.transpose(shell) - origin) * spacing_mm / distances_mm[shell][:, None]
    region[shell] = distances_mm[shell] <= radii_mm[spatial.KDTree(directions).query(shell_directions)[1]]
    region[tuple(centre)] = True
    return region


def select_lobe(mask: np.ndarray, prompt: Prompt) -> np.ndarray:
    """Return the lobe of the labelled component under `prompt`: its watershed basin, cut at the narrowest neck."""
    from skimage.segmentation import watershed

    lobe, is_labelled = np.zeros(mask.shape, bool), mask == prompt.label
    if not is_labelled[tuple(prompt.centre)]:
        return lobe
    box, centre = prompt.get_box(60)
    component = select_component(is_labelled[box], centre)
    depths_mm = ndimage.distance_transform_edt(component, prompt.spacing_mm)
    radius_mm = prompt.radius_mm or depths_mm[tuple(centre)] + 2
    markers = np.where(depths_mm >= 0.9 * depths_mm.max(), 2, 0)
    markers[compute_distances_mm(component.shape, centre, prompt.spacing_mm) <= radius_mm] = 1
    lobe[box] = watershed(-depths_mm, markers, mask=component) == 1
    return lobe
