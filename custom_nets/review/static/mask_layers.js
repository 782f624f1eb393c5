// The mask and the ROIs of a case, with their undo history. An ROI that the user has not edited is the server's.

import { createMask, decodeRle, encodeRle } from "./run_length_encoding.js";

export class MaskLayers {
  constructor(shape, layers) {
    this.shape = shape;
    this.strides = [shape[1] * shape[2], shape[2], 1];
    this.arrays = new Map();
    this.automaticRois = {};
    this.history = [{ layers }];
    this.historyIndex = 0;
    this.version = 0;
    this.restoreState();
  }

  get state() {
    return this.history[this.historyIndex];
  }

  getVoxels(layer) {
    if (!this.arrays.has(layer)) this.arrays.set(layer, createMask(this.shape[0] * this.strides[0]));
    return this.arrays.get(layer);
  }

  getCoordinates(index) {
    return this.strides.map((stride, axis) => Math.floor(index / stride) % this.shape[axis]);
  }

  restoreState() {
    const runs = { ...this.automaticRois, ...this.state.layers };
    for (const layer of new Set([...this.arrays.keys(), ...Object.keys(runs)]))
      decodeRle(this.getVoxels(layer), runs[layer] ?? []);
    this.version++;
  }

  /** `activeLayer` has a stroke in progress, and is left unchanged. */
  setAutomaticRois(rois, activeLayer) {
    const layers = new Set([...Object.keys(this.automaticRois), ...Object.keys(rois)]);
    this.automaticRois = rois;
    for (const layer of layers) {
      if (!(layer in this.state.layers) && layer !== activeLayer) decodeRle(this.getVoxels(layer), rois[layer] ?? []);
    }
    this.version++;
  }

  /** Append the current voxels of `layer` to the history. `details` are for slice interpolation. */
  commitLayer(layer, details = {}) {
    this.pushState({ layers: { ...this.state.layers, [layer]: encodeRle(this.getVoxels(layer)) }, ...details });
  }

  replaceLayers(layers) {
    this.pushState({ layers, isReplacement: true });
    this.restoreState();
  }

  pushState(state) {
    this.history.splice(++this.historyIndex, Infinity, state);
  }

  stepHistory(offset) {
    if (!this.history[this.historyIndex + offset]) return;
    this.historyIndex += offset;
    this.restoreState();
  }

  /** Return the indices of the 26-connected component of equal value that contains `startIndex`. */
  findComponent(layer, startIndex) {
    const voxels = this.getVoxels(layer);
    const value = voxels[startIndex];
    if (!value) return [];
    const [slices, rows, columns] = this.shape;
    const indices = [startIndex];
    voxels[startIndex] = 0; // Zero marks a visited voxel until the search ends.
    for (const index of indices) {
      const [z, y, x] = this.getCoordinates(index);
      for (let k = Math.max(z - 1, 0); k < Math.min(z + 2, slices); k++) {
        for (let j = Math.max(y - 1, 0); j < Math.min(y + 2, rows); j++) {
          for (let i = Math.max(x - 1, 0); i < Math.min(x + 2, columns); i++) {
            const neighbour = (k * rows + j) * columns + i;
            if (voxels[neighbour] !== value) continue;
            voxels[neighbour] = 0;
            indices.push(neighbour);
          }
        }
      }
    }
    for (const index of indices) voxels[index] = value;
    return indices;
  }

  /** Return the first and the last coordinates of the mask on each axis, or null if it is empty. */
  computeBounds() {
    const runs = this.state.layers.mask;
    const [first, last] = [[...this.shape], [0, 0, 0]];
    for (let run = 0; run < runs.length; run += 3) {
      for (const index of [runs[run], runs[run] + runs[run + 1] - 1]) {
        for (const [axis, coordinate] of this.getCoordinates(index).entries()) {
          first[axis] = Math.min(first[axis], coordinate);
          last[axis] = Math.max(last[axis], coordinate);
        }
      }
    }
    return runs.length ? [first, last] : null;
  }
}
