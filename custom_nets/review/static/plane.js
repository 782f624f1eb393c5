// One slice of a volume, across any axis. `u` runs to the right of the screen and `v` down it.

export class Plane {
  constructor(masks, spacingMm, axis, slice) {
    this.axis = axis;
    this.slice = slice;
    [this.vAxis, this.uAxis] = [0, 1, 2].filter((other) => other !== axis);
    this.width = masks.shape[this.uAxis];
    this.height = masks.shape[this.vAxis];
    this.uMm = spacingMm[this.uAxis];
    this.vMm = spacingMm[this.vAxis];
    this.startIndex = slice * masks.strides[axis];
    this.uStride = masks.strides[this.uAxis];
    this.vStride = masks.strides[this.vAxis];
  }

  containsPoint([u, v]) {
    return u >= 0 && v >= 0 && u < this.width && v < this.height;
  }

  getVoxelIndex([u, v]) {
    return this.startIndex + Math.floor(u) * this.uStride + Math.floor(v) * this.vStride;
  }

  /** A pixel is an index in the plane's row-major order. */
  getVoxelIndices(pixels) {
    return Array.from(pixels, (pixel) => this.getVoxelIndex([pixel % this.width, pixel / this.width]));
  }

  /** Yield the pixels within a box whose centres satisfy `predicate`. */
  *filterPixels([left, top, right, bottom], predicate) {
    for (let v = Math.max(Math.floor(top), 0); v <= Math.min(bottom, this.height - 1); v++) {
      for (let u = Math.max(Math.floor(left), 0); u <= Math.min(right, this.width - 1); u++) {
        if (predicate(u + 0.5, v + 0.5)) yield v * this.width + u;
      }
    }
  }

  /** Yield the pixels that a round brush covers between two points, and always the one under its end. */
  *rasteriseStroke([u0, v0], [u1, v1], radiusMm) {
    const [uRadius, vRadius] = [radiusMm / this.uMm, radiusMm / this.vMm];
    const [x, y] = [(u1 - u0) * this.uMm, (v1 - v0) * this.vMm];
    const box = [
      Math.min(u0, u1) - uRadius,
      Math.min(v0, v1) - vRadius,
      Math.max(u0, u1) + uRadius,
      Math.max(v0, v1) + vRadius,
    ];
    if (this.containsPoint([u1, v1])) yield Math.floor(v1) * this.width + Math.floor(u1);
    yield* this.filterPixels(box, (u, v) => {
      const [dx, dy] = [(u - u0) * this.uMm, (v - v0) * this.vMm];
      const fraction = Math.min(Math.max((dx * x + dy * y) / (x * x + y * y || 1), 0), 1);
      return Math.hypot(dx - fraction * x, dy - fraction * y) <= radiusMm;
    });
  }

  rasterisePolygon(vertices) {
    const [us, vs] = [0, 1].map((axis) => vertices.map((vertex) => vertex[axis]));
    return this.filterPixels([Math.min(...us), Math.min(...vs), Math.max(...us), Math.max(...vs)], (u, v) => {
      const crossings = vertices.filter(([u0, v0], index) => {
        const [u1, v1] = vertices.at(index - 1);
        return v0 > v !== v1 > v && u < u0 + ((u1 - u0) * (v - v0)) / (v1 - v0);
      });
      return crossings.length % 2 === 1;
    });
  }

  /** Return the contour and the interior of the pixels that equal `value`, as paths. */
  traceLabel(voxels, value) {
    const { width, height, uStride, vStride } = this;
    const [contour, interior] = [new Path2D(), new Path2D()];
    const addEdge = (u0, v0, u1, v1) => {
      contour.moveTo(u0, v0);
      contour.lineTo(u1, v1);
    };
    for (let v = 0, runStart = 0; v < height; v++) {
      for (let u = 0, index = this.startIndex + v * vStride; u < width; u++, index += uStride) {
        if (voxels[index] !== value) continue;
        if (u === 0 || voxels[index - uStride] !== value) {
          addEdge(u, v, u, v + 1);
          runStart = u;
        }
        if (u === width - 1 || voxels[index + uStride] !== value) {
          addEdge(u + 1, v, u + 1, v + 1);
          interior.rect(runStart, v, u + 1 - runStart, 1);
        }
        if (v === 0 || voxels[index - vStride] !== value) addEdge(u, v, u + 1, v);
        if (v === height - 1 || voxels[index + vStride] !== value) addEdge(u, v + 1, u + 1, v + 1);
      }
    }
    return { contour, interior };
  }
}
