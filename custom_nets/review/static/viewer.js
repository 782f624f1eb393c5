// The panes of one case and their shared state: the images, the masks, the cursor and the rulers.

import { getInitialCursor } from "./case_loader.js";
import { DisplaySettings } from "./display_settings.js";
import { clamp, getElement } from "./dom.js";
import { MaskLayers } from "./mask_layers.js";
import { Pane } from "./pane.js";
import { showRoiCounts } from "./roi_counts.js";

const CINE_INTERVAL_MS = 150;
const KIDNEY_MARGIN_MM = 50;

export class Viewer {
  constructor(description, images) {
    this.description = description;
    this.images = images;
    this.masks = new MaskLayers(description.shape, description.layers);
    this.cursor = images.cursor = getInitialCursor(description);
    this.isPlanar = Boolean(description.panes[0].frames);
    this.showsCrosshair = description.shape[0] > 1;
    this.rulers = [];
    [this.label] = description.labels;
    this.display = new DisplaySettings(description, () => this.requestRedraw());
    this.panes = description.panes.map((layout) => new Pane(this, layout));
    [this.activePane] = this.panes;
    this.resizeObserver = new ResizeObserver(() => this.requestRedraw());
    for (const pane of this.panes) this.resizeObserver.observe(pane.canvas);
    getElement("panes").replaceChildren(...this.panes.map((pane) => pane.element));
    getElement("panes").className = this.isPlanar ? "planar" : "volume";
    images.onProgress = () => this.requestRedraw();
    if (description.zoom_to_kidneys) this.zoomToKidneys();
  }

  requestRedraw() {
    this.animationFrame ??= requestAnimationFrame(() => {
      this.animationFrame = null;
      if (this.isClosed) return;
      for (const pane of this.panes) pane.drawCanvas();
      if (this.isPlanar) showRoiCounts(this.activePane);
      if (this.images.hasSlice(this.cursor[0])) getElement("panes").dataset.displayed = this.images.name;
    });
  }

  setCursor(coordinates) {
    for (const [axis, size] of this.masks.shape.entries()) this.cursor[axis] = clamp(coordinates[axis], 0, size - 1);
    this.requestRedraw();
  }

  jumpToVoxel(coordinates) {
    this.setCursor(coordinates);
    for (const pane of this.panes) pane.centreOnCursor();
  }

  activatePane(pane) {
    if (pane !== this.activePane) this.requestRedraw();
    this.activePane = pane;
  }

  activateNextPane() {
    const wasMaximised = this.activePane.element.classList.contains("maximised");
    this.activePane.element.classList.remove("maximised");
    this.activatePane(this.panes[(this.panes.indexOf(this.activePane) + 1) % this.panes.length]);
    if (wasMaximised) this.activePane.element.classList.add("maximised");
  }

  zoomPanes(factor) {
    for (const pane of this.panes) pane.zoomAtPoint(pane.cursorPoint, factor);
    this.requestRedraw();
  }

  resetZoom() {
    for (const pane of this.panes) pane.resetZoom();
    this.requestRedraw();
  }

  zoomToKidneys() {
    const bounds = this.masks.computeBounds();
    if (bounds) for (const pane of this.panes) pane.zoomToBounds(bounds, KIDNEY_MARGIN_MM);
    this.requestRedraw();
  }

  /** In pixels if the pixel size is unknown. Uneven slices are measured at their true positions. */
  formatLength({ plane, start, end }) {
    const { pixel_size_mm: pixelSizeMm, slice_positions_mm: positionsMm } = this.description;
    const [du, dv] = [end[0] - start[0], end[1] - start[1]];
    const usesOverride = this.pixelSizeOverrideMm && this.masks.shape[0] === 1;
    const sizeMm = usesOverride ? Array(3).fill(this.pixelSizeOverrideMm) : pixelSizeMm;
    if (!sizeMm) return `${Math.hypot(du, dv).toFixed(1)} pixels`;
    const interpolatePosition = (v) => {
      const slice = clamp(Math.floor(v - 0.5), 0, positionsMm.length - 2);
      return positionsMm[slice] + (v - 0.5 - slice) * (positionsMm[slice + 1] - positionsMm[slice]);
    };
    const dvMm =
      plane.vAxis === 0 ? interpolatePosition(end[1]) - interpolatePosition(start[1]) : dv * sizeMm[plane.vAxis];
    return `${Math.hypot(du * sizeMm[plane.uAxis], dvMm).toFixed(1)} mm`;
  }

  toggleCine() {
    const pane = this.panes.findLast((candidate) => candidate.layout.frames?.length > 2);
    if (this.cineTimer || !pane) return this.stopCine();
    pane.slider.onpointerdown = pane.slider.onfocus = () => this.stopCine();
    this.cineTimer = setInterval(() => pane.setPosition((pane.position + 1) % pane.positionCount), CINE_INTERVAL_MS);
  }

  stopCine() {
    clearInterval(this.cineTimer);
    this.cineTimer = null;
  }

  close() {
    this.isClosed = true;
    this.stopCine();
    this.images.cancelLoading();
    this.resizeObserver.disconnect();
    getElement("panes").replaceChildren();
  }
}
