// The editing and measuring tools. Each handles `press`, `move` and `release` at a point of a pane.

import { getElement } from "./dom.js";
import { showMessage } from "./messages.js";

const CLOSING_DISTANCE_PX = 7;
const MIN_DRAG_PX = 6;

const computeScreenDistance = ({ matrix }, first, second) =>
  Math.hypot(matrix.a * (first[0] - second[0]), matrix.d * (first[1] - second[1]));

class Tool {
  constructor(session) {
    this.session = session;
    this.viewer = session.viewer;
    this.editor = session.editor;
  }

  press() {}
  move() {}
  release() {}
  /** Apply a gesture in progress. */
  finish() {}
  /** Discard a gesture in progress. */
  cancel() {}

  setPreview(pane, path) {
    this.viewer.preview = pane && { pane, path };
    this.viewer.requestRedraw();
  }
}

class NavigateTool extends Tool {
  hint = "Click to move the crosshair. Right drag: window. Shift+drag: pan. Ctrl+wheel: zoom.";

  press(pane, point) {
    this.isActive = true;
    this.move(pane, point);
  }

  move({ plane }, point) {
    if (this.isActive && plane.containsPoint(point))
      this.viewer.setCursor(this.viewer.masks.getCoordinates(plane.getVoxelIndex(point)));
  }

  release() {
    this.isActive = false;
  }
}

class BrushTool extends Tool {
  hint = "Drag to paint the selected label.";
  isErasing = false;

  get isActive() {
    return Boolean(this.stroke);
  }

  press(pane, point) {
    this.stroke = { plane: pane.plane, label: this.viewer.label, isErasing: this.isErasing, pixels: new Set() };
    [this.lastPoint, this.changedCount] = [point, 0];
    this.move(pane, point);
  }

  move(pane, point) {
    const { stroke, editor } = this;
    const radiusMm = getElement("brush-size").valueAsNumber / 2;
    if (stroke) {
      const pixels = new Set(stroke.plane.rasteriseStroke(this.lastPoint, point, radiusMm));
      const indices = stroke.plane.getVoxelIndices(pixels);
      this.changedCount += editor[this.isErasing ? "eraseVoxels" : "paintVoxels"](indices, stroke.label);
      for (const pixel of pixels) stroke.pixels.add(pixel);
      this.lastPoint = point;
    }
    const path = new Path2D();
    path.ellipse(...point, radiusMm / pane.plane.uMm, radiusMm / pane.plane.vMm, 0, 0, 2 * Math.PI);
    this.setPreview(pane, path);
  }

  release() {
    const { stroke } = this;
    this.stroke = null;
    if (stroke) this.session.commitEdit(stroke.label.layer, this.changedCount, { stroke });
  }

  finish() {
    this.release();
  }
}

class EraserTool extends BrushTool {
  hint = "Drag to erase the selected label. A lesion erased inside the kidney becomes kidney.";
  isErasing = true;
}

class PolygonTool extends Tool {
  get hint() {
    const effect = this.viewer.isPlanar ? "It replaces the selected ROI; with Shift it adds." : "";
    return `Click the vertices; close with the first one, a double click or Enter. ${effect}`;
  }

  get hasPendingEdit() {
    return this.polygon?.vertices.length > 2;
  }

  press(pane, point, { shiftKey }) {
    if (this.polygon && (this.polygon.pane !== pane || this.polygon.plane.slice !== pane.plane.slice)) this.finish();
    this.polygon ??= { pane, plane: pane.plane, label: this.viewer.label, vertices: [] };
    const { vertices } = this.polygon;
    if (this.hasPendingEdit && computeScreenDistance(pane, point, vertices[0]) < CLOSING_DISTANCE_PX)
      return this.finish(shiftKey);
    vertices.push(point);
    this.move(pane, point);
    this.session.showStatus();
  }

  move(pane, point) {
    if (this.polygon?.pane === pane)
      this.setPreview(pane, new Path2D(`M${[...this.polygon.vertices, point].join(" ")}Z`));
  }

  finish(isAdding = false) {
    const { polygon, editor, viewer } = this;
    const pixels = this.hasPendingEdit ? new Set(polygon.plane.rasterisePolygon(polygon.vertices)) : new Set();
    this.cancel();
    if (!pixels.size) return;
    const { plane, label } = polygon;
    const replaced = viewer.isPlanar && !isAdding ? [...viewer.masks.getVoxels(label.layer).keys()] : [];
    const changedCount =
      editor.eraseVoxels(replaced, label, true) + editor.paintVoxels(plane.getVoxelIndices(pixels), label);
    this.session.commitEdit(label.layer, changedCount, { stroke: { plane, label, pixels, isErasing: false } });
  }

  cancel() {
    this.polygon = null;
    this.setPreview(null);
    this.session.showStatus();
  }
}

class RemoveTool extends Tool {
  hint = "Click a segment to remove all of it. A lesion inside the kidney becomes kidney.";

  press({ plane }, point) {
    const { layer } = this.viewer.label;
    if (plane.containsPoint(point))
      this.session.commitEdit(layer, this.editor.removeComponent(layer, plane.getVoxelIndex(point)));
  }
}

class RelabelTool extends Tool {
  hint = "Click a segment to give all of it the selected label.";

  press({ plane }, point) {
    const { label } = this.viewer;
    if (plane.containsPoint(point))
      this.session.commitEdit(label.layer, this.editor.relabelComponent(label, plane.getVoxelIndex(point)));
  }
}

class OneClickTool extends Tool {
  hint =
    "Click a lesion or kidney, or drag across its diameter, to add the selected label. Shift+click removes a part.";

  press(pane, point, { shiftKey }) {
    if (pane.plane.containsPoint(point))
      this.line = { plane: pane.plane, start: point, end: point, isErasing: shiftKey };
  }

  move(pane, point) {
    const { line } = this;
    if (!line?.plane.containsPoint(point)) return;
    line.end = computeScreenDistance(pane, line.start, point) < MIN_DRAG_PX ? line.start : point;
    this.setPreview(pane, new Path2D(`M${line.start} ${line.end}`));
  }

  release() {
    const { line, viewer } = this;
    this.cancel();
    if (!line) return;
    if (viewer.label.layer !== "mask")
      return showMessage("One click segments kidneys and lesions. Select one of them.");
    const [start, end] = [line.start, line.end].map((point) =>
      viewer.masks.getCoordinates(line.plane.getVoxelIndex(point)),
    );
    this.session.segmentPrompt({ start, end, label: viewer.label, isErasing: line.isErasing });
  }

  cancel() {
    this.line = null;
    this.setPreview(null);
  }
}

class RulerTool extends Tool {
  hint = "Drag, or click both ends, to measure a distance. Delete removes the rulers.";

  press(pane, point) {
    if (this.ruler?.pane !== pane) {
      this.cancel();
      this.ruler = { pane, plane: pane.plane, start: point };
      this.viewer.rulers.push(this.ruler);
    }
    this.move(pane, point);
  }

  move(pane, point) {
    if (this.ruler?.pane !== pane) return;
    this.ruler.end = point;
    this.viewer.requestRedraw();
  }

  release() {
    const { ruler } = this;
    if (!ruler || computeScreenDistance(ruler.pane, ruler.start, ruler.end) < MIN_DRAG_PX) return;
    showMessage(`Distance: ${this.viewer.formatLength(ruler)}`);
    this.ruler = null;
  }

  cancel() {
    this.viewer.rulers = this.viewer.rulers.filter((ruler) => ruler !== this.ruler);
    this.ruler = null;
    this.viewer.requestRedraw();
  }
}

/** By the `data-tool` attribute of each tool's button. */
export const TOOL_CLASSES = {
  navigate: NavigateTool,
  "one-click": OneClickTool,
  brush: BrushTool,
  eraser: EraserTool,
  polygon: PolygonTool,
  remove: RemoveTool,
  relabel: RelabelTool,
  ruler: RulerTool,
};
