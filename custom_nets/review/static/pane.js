// One image of the case, with its overlay, crosshair, orientation labels and slider.

import { clamp, createButton, createElement, formatColour } from "./dom.js";
import { Plane } from "./plane.js";

const AUXILIARY_ROIS = ["counted", "references"];
const MAX_ZOOM = 30;
const CROSSHAIR_GAP_MM = 25;

/** Return a grid cell for `children`, with a button that toggles between it alone and all cells. */
export function createPaneElement(title, ...children) {
  const button = createButton("□", () => toggleMaximised(section), {
    className: "maximise",
    title: "Maximise or restore (M)",
    ariaLabel: `Maximise or restore: ${title}`,
  });
  const section = createElement("section", { className: "pane", ariaLabel: title }, ...children, button);
  return section;
}

export function toggleMaximised(section) {
  (section.parentElement.querySelector(".maximised") ?? section).classList.toggle("maximised");
}

export class Pane {
  constructor(viewer, layout) {
    this.viewer = viewer;
    this.layout = layout;
    this.frameIndex = 0;
    this.canvas = createElement("canvas");
    this.imageCanvas = createElement("canvas");
    this.slider = createElement("input", {
      type: "range",
      max: this.positionCount - 1,
      hidden: this.positionCount === 1,
      ariaLabel: `${layout.title} ${layout.frames ? "frame" : "slice"}`,
      oninput: () => this.setPosition(this.slider.valueAsNumber),
    });
    this.element = createPaneElement(layout.title, this.canvas, this.slider);
    this.resetZoom();
  }

  get plane() {
    const { masks, description, cursor } = this.viewer;
    return new Plane(masks, description.spacing_mm, this.layout.axis, cursor[this.layout.axis]);
  }

  get positionCount() {
    return this.layout.frames?.length ?? this.viewer.masks.shape[this.layout.axis];
  }

  /** The index of the displayed frame or slice. */
  get position() {
    return this.layout.frames ? this.frameIndex : this.viewer.cursor[this.layout.axis];
  }

  setPosition(position) {
    const clamped = clamp(position, 0, this.positionCount - 1);
    if (this.layout.frames) this.frameIndex = clamped;
    else this.viewer.cursor[this.layout.axis] = clamped;
    this.viewer.requestRedraw();
  }

  /** The number of `slice` in the scan's file and in the report. */
  getSliceNumber(slice) {
    return this.layout.first_slice_number + this.layout.slice_number_step * slice;
  }

  get cursorPoint() {
    const { uAxis, vAxis } = this.plane;
    return [this.viewer.cursor[uAxis] + 0.5, this.viewer.cursor[vAxis] + 0.5];
  }

  /** The offset of this pane's image in the case's image stack. */
  get imageOffset() {
    return ((this.layout.first_image ?? 0) + this.frameIndex) * this.viewer.masks.strides[0];
  }

  /** Return the image's value in the unit of `layout`. */
  getValue(voxelIndex) {
    return this.viewer.images.values[this.imageOffset + voxelIndex] * (this.layout.scale ?? 1);
  }

  resetZoom() {
    const { width, height } = this.plane;
    this.centre = [width / 2, height / 2];
    this.extent = [width, height];
  }

  zoomToBounds([first, last], marginMm) {
    const { uAxis, vAxis, uMm, vMm } = this.plane;
    this.centre = [uAxis, vAxis].map((axis) => (first[axis] + last[axis] + 1) / 2);
    this.extent = [
      last[uAxis] - first[uAxis] + (2 * marginMm) / uMm,
      last[vAxis] - first[vAxis] + (2 * marginMm) / vMm,
    ];
  }

  zoomAtPoint(point, factor) {
    const { width, height } = this.plane;
    const [uFraction, vFraction] = [this.extent[0] / factor / width, this.extent[1] / factor / height];
    if (Math.min(uFraction, vFraction) >= 0.999) this.resetZoom();
    else if (Math.max(uFraction, vFraction) >= 1 / MAX_ZOOM) {
      this.extent = this.extent.map((size) => size / factor);
      this.centre = this.centre.map((coordinate, axis) => point[axis] + (coordinate - point[axis]) / factor);
    }
  }

  centreOnCursor() {
    if (this.extent[0] < this.plane.width) this.centre = this.cursorPoint;
  }

  /** From the plane's pixels to the canvas's CSS pixels. */
  get matrix() {
    const { uMm, vMm } = this.plane;
    const { clientWidth, clientHeight } = this.canvas;
    const scale = Math.min(clientWidth / (this.extent[0] * uMm), clientHeight / (this.extent[1] * vMm));
    return new DOMMatrix()
      .translate(clientWidth / 2, clientHeight / 2)
      .scale(scale * uMm, scale * vMm)
      .translate(-this.centre[0], -this.centre[1]);
  }

  getEventPoint(event) {
    const box = this.canvas.getBoundingClientRect();
    const { x, y } = this.matrix.inverse().transformPoint({ x: event.clientX - box.left, y: event.clientY - box.top });
    return [x, y];
  }

  renderImage(plane) {
    const { images, display } = this.viewer;
    const cacheKey = [plane.slice, this.frameIndex, display.limits, display.colourMap, images.loadedChunks.size].join();
    if (cacheKey === this.imageCacheKey) return;
    this.imageCacheKey = cacheKey;
    const { width, height, uStride, vStride } = plane;
    const data = new ImageData(width, height);
    const [pixels, { values }, { lookupTable }] = [new Uint32Array(data.data.buffer), images, display];
    const [low, high] = display.limits.map((limit) => limit * (this.layout.window_scale ?? 1));
    const [gain, start] = [255 / (high - low), this.imageOffset + plane.startIndex];
    for (let v = 0; v < height; v++) {
      let [pixel, index] = [v * width, start + v * vStride];
      if (!images.hasSlice(Math.floor(index / images.sliceSize))) continue;
      for (let u = 0; u < width; u++, index += uStride) {
        const level = (values[index] - low) * gain;
        pixels[pixel++] = lookupTable[level < 0 ? 0 : level > 255 ? 255 : level | 0];
      }
    }
    Object.assign(this.imageCanvas, { width, height }).getContext("2d").putImageData(data, 0, 0);
  }

  get visibleLabels() {
    const { description, label: selected, display } = this.viewer;
    const isVisible = ({ layer }) =>
      layer === "mask" ||
      layer === selected.layer ||
      (this.layout.regions.includes(layer) && (display.showsAllRois || !AUXILIARY_ROIS.includes(layer)));
    return description.labels.filter(isVisible);
  }

  /** Return each visible label with its paths, the mask's last. They are cached until the slice or the mask changes. */
  traceLabels(plane) {
    const { masks } = this.viewer;
    const labels = this.visibleLabels.sort((first, second) => (first.layer === "mask") - (second.layer === "mask"));
    const cacheKey = [plane.slice, masks.version, labels.map((label) => label.title)].join();
    if (cacheKey !== this.pathCacheKey) {
      this.paths = labels.map((label) => [label, plane.traceLabel(masks.getVoxels(label.layer), label.value)]);
      this.pathCacheKey = cacheKey;
    }
    return this.paths;
  }

  drawCanvas() {
    const { canvas, plane, viewer } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!width) return;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    this.context = canvas.getContext("2d", { alpha: false });
    const { context } = this;
    const paths = viewer.display.showsOverlay ? this.traceLabels(plane) : [];
    this.renderImage(plane);
    context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(this.matrix));
    context.imageSmoothingEnabled = !this.layout.frames;
    context.drawImage(this.imageCanvas, 0, 0);
    context.globalAlpha = viewer.display.opacity;
    for (const [{ layer, colour }, { interior }] of paths) {
      if (layer === "mask") Object.assign(context, { fillStyle: formatColour(colour) }).fill(interior);
    }
    context.globalAlpha = 1;
    context.setTransform(new DOMMatrix().scale(devicePixelRatio));
    for (const [{ layer, colour }, { contour }] of paths)
      this.strokePath(contour, formatColour(colour), layer === "mask" ? 1.6 : 1);
    if (viewer.showsCrosshair) this.strokePath(this.createCrosshair(plane), "#ffeb0070", 1);
    if (viewer.preview?.pane === this) this.strokePath(viewer.preview.path, "#fff", 1);
    this.drawRulers();
    this.drawCaptions(width, height);
    this.slider.value = this.position;
    this.element.classList.toggle("active", viewer.activePane === this);
  }

  strokePath(path, strokeStyle, lineWidth) {
    const transformed = new Path2D();
    transformed.addPath(path, this.matrix);
    Object.assign(this.context, { strokeStyle, lineWidth }).stroke(transformed);
  }

  drawText(text, x, y, textAlign, font = "13px system-ui") {
    const style = { font, textAlign, textBaseline: "middle", fillStyle: "#fff", strokeStyle: "#000", lineWidth: 3 };
    Object.assign(this.context, { ...style, lineJoin: "round" }).strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  createCrosshair({ width, height, uMm, vMm }) {
    const [u, v] = this.cursorPoint;
    const [uGap, vGap] = [CROSSHAIR_GAP_MM / uMm, CROSSHAIR_GAP_MM / vMm];
    return new Path2D(`M0 ${v}H${u - uGap}M${u + uGap} ${v}H${width}M${u} 0V${v - vGap}M${u} ${v + vGap}V${height}`);
  }

  drawRulers() {
    for (const ruler of this.viewer.rulers) {
      if (ruler.pane !== this || ruler.plane.slice !== this.plane.slice) continue;
      const { x, y } = this.matrix.transformPoint({ x: ruler.end[0], y: ruler.end[1] });
      this.strokePath(new Path2D(`M${ruler.start} ${ruler.end}`), "#5dff8f", 1.6);
      this.drawText(this.viewer.formatLength(ruler), x + 6, y - 10, "left");
    }
  }

  drawCaptions(width, height) {
    const { title, frames, edges } = this.layout;
    const sliceText = this.positionCount > 1 ? `slice ${this.getSliceNumber(this.position)}` : "";
    this.canvas.ariaLabel = `${title} ${frames ? frames[this.frameIndex] : sliceText}`.trim();
    this.drawText(this.canvas.ariaLabel, 6, 12, "left");
    const anchors = [
      [10, height / 2],
      [width - 10, height / 2],
      [width / 2, 12],
      [width / 2, height - 10],
    ];
    for (const [index, letter] of [...edges].entries())
      this.drawText(letter, ...anchors[index], "center", "bold 15px system-ui");
  }
}
