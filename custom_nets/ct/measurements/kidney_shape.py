"""A kidney's local frame: its convex hull without its masses, its sinus and its axes."""

from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.kidney_components import KidneyComponent
from custom_nets.ct.segmentation.resampling import FAT_HU

STEP_MM = 1.6  # Finer voxels are subsampled towards this in the search for the sinus.
SINUS_DEPTH_MM = 6.0  # Below the hull. Dents and grooves are shallower.
MIN_SINUS_ML, MIN_FAT_POCKET_ML = 0.3, 0.01
MIN_HILUM_OFFSET_MM = 2.0
POLAR_PERCENTILES = (5, 95)
DIRECTIONS = 400
ANTERIOR = np.array([0.0, 1, 0])


def generate_unit_directions(count: int) -> np.ndarray:
    """Unit vectors on a Fibonacci spiral."""
    height, angle = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(angle), np.sqrt(1 - height**2) * np.sin(angle), height])


def remove_projection(vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return vector - direction * (vector @ direction) / (direction @ direction)


class KidneyShape:
    """Positions are RAS millimetres. The hull is the convex hull of the parenchyma."""

    def __init__(self, scan: CTScan, component: KidneyComponent) -> None:
        self.component, grid = component, scan.grid
        surface_mm = component.parenchyma.surface_mm
        vertices_mm = surface_mm[ConvexHull(surface_mm, qhull_options="QJ").vertices]
        # The farthest vertices in fixed directions make nearly the same hull from a bounded number of faces.
        self.hull = ConvexHull(
            vertices_mm[np.unique((vertices_mm @ generate_unit_directions(DIRECTIONS).T).argmax(axis=0))],
            qhull_options="QJ",
        )
        self.centre_mm = (points_mm := component.parenchyma.sample_points_mm(5000)).mean(axis=0)
        axis = np.linalg.eigh(np.cov(points_mm.T))[1][:, -1]
        self.axis = axis if axis[2] >= 0 else -axis
        self.poles_mm = np.array([(vertices_mm @ self.axis).min(), (vertices_mm @ self.axis).max()])

        steps = np.maximum(STEP_MM / grid.spacing_mm, 1).astype(int)
        strides = tuple(slice(None, None, step) for step in steps)
        hu, classes = scan.hu[component.box][strides], component.classes[strides]
        # Masks that include the sinus, as in KiTS19, still show it as fat.
        fat = ndimage.uniform_filter(hu.astype(np.float32), np.where(grid.spacing_mm < 2, 3, 1)) < FAT_HU
        cavity = (classes == 0) | ((classes == 1) & fat)
        cavity_mm = grid.to_world_mm(np.argwhere(cavity) * steps + [span.start for span in component.box])
        deep = np.zeros_like(cavity)
        deep[cavity] = self.compute_depth_mm(cavity_mm) > SINUS_DEPTH_MM
        voxel_ml = float(grid.voxel_ml[component.box[2]].mean() * steps.prod())
        labels, _ = ndimage.label(deep, np.ones((3, 3, 3)))
        volumes_ml = np.bincount(labels.ravel()) * voxel_ml
        fat_ml = np.bincount(labels[deep], hu[deep] < FAT_HU, len(volumes_ml)) * voxel_ml
        sinus = deep & (volumes_ml >= MIN_SINUS_ML)[labels]
        if sinus.any():  # Around the calyces, the sinus breaks up into small pockets of fat.
            sinus |= deep & (fat_ml >= MIN_FAT_POCKET_ML)[labels]
        self.sinus_mm = cavity_mm[sinus[cavity]]

    def compute_depth_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """Return the distance below the hull, which is negative outside it."""
        faces = self.hull.equations.astype(np.float32)
        chunks = np.array_split(points_mm.astype(np.float32), 1 + len(points_mm) // 500)
        return -np.concatenate([(faces[:, :3] @ chunk.T + faces[:, 3:]).max(axis=0) for chunk in chunks])

    @property
    def solidity(self) -> float:
        """The fraction of the hull that the kidney and its masses fill."""
        inside = self.compute_depth_mm(self.component.sample_points_mm(2000)) > -0.5
        return float(1000 * self.component.volume_ml * inside.mean() / self.hull.volume)

    def compute_axial_position(self, points_mm: np.ndarray) -> np.ndarray:
        """Along the long axis: 0 at the lower pole and 1 at the upper."""
        return (points_mm @ self.axis - self.poles_mm[0]) / np.ptp(self.poles_mm)

    @cached_property
    def sinus_tree(self) -> KDTree:
        return KDTree(self.sinus_mm)

    @cached_property
    def polar_lines(self) -> np.ndarray:
        """The positions between which the sinus lies."""
        return np.percentile(self.compute_axial_position(self.sinus_mm), POLAR_PERCENTILES)

    @cached_property
    def anterior_normal(self) -> np.ndarray:
        """The normal of the plane through the long axis and the hilum."""
        anterior = remove_projection(ANTERIOR, self.axis)
        hilum_mm = remove_projection(self.sinus_mm.mean(axis=0) - self.centre_mm, self.axis)
        is_lateral = abs(hilum_mm[0]) > max(MIN_HILUM_OFFSET_MM, abs(hilum_mm[1]) / 2)  # Else a mass has displaced it.
        return remove_projection(anterior, hilum_mm) if is_lateral else anterior
