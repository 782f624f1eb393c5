// Pointer, wheel and keyboard input on the panes: it goes to the selected tool, or pans, zooms and sets the window.

import { getElement } from "./dom.js";

const WHEEL_PIXELS_PER_STEP = 40;
const ZOOM_PER_STEP = 1.2;
const [LEFT_BUTTON, RIGHT_BUTTON] = [0, 2];

export class PaneInput {
  constructor(session) {
    this.session = session;
    this.viewer = session.viewer;
    this.wheelDelta = 0;
    for (const pane of this.viewer.panes) {
      pane.canvas.onpointerdown = (event) => this.handlePress(pane, event);
      pane.canvas.onpointermove = (event) => this.handleMove(pane, event);
      pane.canvas.onpointerup = pane.canvas.onpointercancel = () => this.handleRelease();
      pane.canvas.ondblclick = (event) => session.tool.finish(event.shiftKey);
      pane.canvas.oncontextmenu = (event) => event.preventDefault();
      pane.canvas.addEventListener("wheel", (event) => this.handleWheel(pane, event), { passive: false });
    }
  }

  handlePress(pane, event) {
    const { session } = this;
    document.activeElement.blur();
    pane.canvas.setPointerCapture(event.pointerId);
    this.viewer.activatePane(pane);
    this.lastEvent = event;
    if (event.button === RIGHT_BUTTON && !event.shiftKey) this.dragMode = "window";
    else if (event.button !== LEFT_BUTTON || (event.shiftKey && session.toolName === "navigate")) this.dragMode = "pan";
    else session.tool.press(pane, pane.getEventPoint(event), event);
  }

  handleMove(pane, event) {
    const { viewer, lastEvent } = this;
    const point = pane.getEventPoint(event);
    viewer.activatePane(pane);
    if (this.dragMode === "window")
      viewer.display.dragWindow(event.clientX - lastEvent.clientX, event.clientY - lastEvent.clientY);
    else if (this.dragMode === "pan") {
      pane.centre = pane.getEventPoint(lastEvent).map((last, axis) => pane.centre[axis] + last - point[axis]);
      viewer.requestRedraw();
    } else this.session.tool.move(pane, point);
    this.lastEvent = event;
    this.showValue(pane, point);
  }

  handleRelease() {
    if (!this.dragMode) this.session.tool.release();
    this.dragMode = null;
  }

  handleWheel(pane, event) {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) {
      pane.zoomAtPoint(pane.getEventPoint(event), ZOOM_PER_STEP ** -Math.sign(event.deltaY));
      return this.viewer.requestRedraw();
    }
    this.wheelDelta += event.deltaMode ? WHEEL_PIXELS_PER_STEP * event.deltaY : event.deltaY;
    if (Math.abs(this.wheelDelta) < WHEEL_PIXELS_PER_STEP) return;
    this.stepPosition(Math.sign(this.wheelDelta), pane);
    this.wheelDelta = 0;
    this.showValue(pane, pane.getEventPoint(event));
  }

  /** An open polygon is applied first, on the slice on which it was drawn. */
  stepPosition(offset, pane = this.viewer.activePane) {
    if (this.session.tool.stroke) return;
    if (pane.positionCount > 2) this.viewer.stopCine();
    if (!this.viewer.isPlanar) this.session.tool.finish();
    pane.setPosition(pane.position + offset);
  }

  moveCursor(uOffset, vOffset) {
    const { viewer } = this;
    const pane = viewer.activePane;
    const coordinates = [...viewer.cursor];
    coordinates[pane.plane.uAxis] += uOffset;
    coordinates[pane.plane.vAxis] += vOffset;
    viewer.showsCrosshair = true;
    viewer.setCursor(coordinates);
    this.session.tool.move(pane, pane.cursorPoint);
    this.showValue(pane, pane.cursorPoint);
  }

  clickAtCursor(event) {
    const pane = this.viewer.activePane;
    this.session.tool.press(pane, pane.cursorPoint, event);
    this.session.tool.release();
  }

  showValue(pane, point) {
    const { plane, layout } = pane;
    const value = plane.containsPoint(point) ? pane.getValue(plane.getVoxelIndex(point)) : null;
    const digits = layout.unit.endsWith("/s") ? 2 : 0;
    getElement("readout").textContent = value === null ? "" : `${value.toFixed(digits)} ${layout.unit}`;
  }
}
