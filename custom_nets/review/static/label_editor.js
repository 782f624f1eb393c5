// The rules by which every tool changes voxels. A lesion's label has a `parent`: the kidney's value.

export class LabelEditor {
  constructor(masks, labels) {
    this.masks = masks;
    this.labels = labels;
    this.protectsOtherLabels = true;
  }

  /** Return the count of changed voxels. A lesion always overwrites its parent. */
  paintVoxels(indices, { layer, value, parent }, protectsOtherLabels = this.protectsOtherLabels) {
    const voxels = this.masks.getVoxels(layer);
    let changedCount = 0;
    for (const index of indices) {
      const current = voxels[index];
      if (current === value || (protectsOtherLabels && current && current !== parent)) continue;
      voxels[index] = value;
      changedCount++;
    }
    this.masks.version++;
    return changedCount;
  }

  /** Return the count of changed voxels. Lesion voxels inside the kidney become kidney, so that no hole remains. */
  eraseVoxels(indices, { layer, value, parent }, protectsOtherLabels = this.protectsOtherLabels) {
    const voxels = this.masks.getVoxels(layer);
    const erased = indices.filter((index) => (protectsOtherLabels ? voxels[index] === value : voxels[index]));
    const replacements = erased.map((index) =>
      protectsOtherLabels && parent && this.isEnclosed(voxels, index, parent) ? parent : 0,
    );
    for (const [position, index] of erased.entries()) voxels[index] = replacements[position];
    this.masks.version++;
    return erased.length;
  }

  /** Whether, along some axis, `parent` lies on both sides of `index` with no background in between. */
  isEnclosed(voxels, index, parent) {
    const { shape, strides } = this.masks;
    const reachesParent = (stride, stepCount) => {
      let current = index;
      for (let step = 0; step < stepCount && voxels[current] && voxels[current] !== parent; step++) current += stride;
      return voxels[current] === parent;
    };
    return this.masks
      .getCoordinates(index)
      .some(
        (coordinate, axis) =>
          reachesParent(-strides[axis], coordinate) && reachesParent(strides[axis], shape[axis] - 1 - coordinate),
      );
  }

  removeComponent(layer, index) {
    const value = this.masks.getVoxels(layer)[index];
    const label = this.labels.find((candidate) => candidate.layer === layer && candidate.value === value);
    return label ? this.eraseVoxels(this.masks.findComponent(layer, index), label, true) : 0;
  }

  relabelComponent(label, index) {
    return this.paintVoxels(this.masks.findComponent(label.layer, index), label, false);
  }
}
