// The window, the colour map and the overlay, and their controls.

import { getElement } from "./dom.js";

const DRAG_SENSITIVITY = 1 / 250; // Window widths for each CSS pixel.
const GREY = Array.from({ length: 256 }, (_, level) => [level, level, level]);
const opacityPercent = { planar: 0, ct: 15 }; // A fill would tint a colour map.

export class DisplaySettings {
  /** `requestRedraw` is called after each change. The colour map and the opacity persist from case to case. */
  constructor({ windows, colour_maps: colourMaps = {}, labels }, requestRedraw) {
    this.windows = windows;
    this.colourMaps = { Grey: GREY, ...colourMaps };
    this.requestRedraw = requestRedraw;
    this.showsOverlay = true;
    this.usesLimits = Object.keys(colourMaps).length > 0; // Nuclear medicine sets limits; CT sets width and level.
    const previousMap = getElement("colour-map").value;
    const createOptions = (table) => Object.keys(table).map((title) => new Option(title));
    getElement("window").replaceChildren(...createOptions(windows));
    getElement("colour-map").replaceChildren(...createOptions(this.colourMaps));
    if (previousMap in this.colourMaps) getElement("colour-map").value = previousMap;
    for (const id of ["colour-map", "limits"]) getElement(id).hidden = !this.usesLimits;
    getElement("width-level").hidden = this.usesLimits;
    getElement("all-rois").parentElement.hidden = !labels.some((label) => label.read_only);
    getElement("window").onchange = () => this.applyPreset();
    getElement("colour-map").onchange = () => this.applyColourMap();
    getElement("all-rois").onchange = requestRedraw;
    const imageKind = this.usesLimits ? "planar" : "ct";
    getElement("opacity").value = opacityPercent[imageKind];
    getElement("opacity").oninput = ({ target }) => {
      opacityPercent[imageKind] = target.value;
      requestRedraw();
    };
    getElement("limits").onchange = () =>
      this.setLimits(...["lower", "upper"].map((id) => getElement(id).valueAsNumber));
    getElement("width-level").onchange = () =>
      this.setWindow(...["width", "level"].map((id) => getElement(id).valueAsNumber));
    this.applyColourMap();
    this.applyPreset();
  }

  get opacity() {
    return getElement("opacity").valueAsNumber / 100;
  }

  get showsAllRois() {
    return getElement("all-rois").checked;
  }

  applyColourMap() {
    this.colourMap = getElement("colour-map").value;
    const rgba = Uint8Array.from(this.colourMaps[this.colourMap].flatMap((rgb) => [...rgb, 255]));
    this.lookupTable = new Uint32Array(rgba.buffer);
    this.requestRedraw();
  }

  applyPreset() {
    this.setLimits(...this.windows[getElement("window").value]);
  }

  /** Limits that are not numbers at least 1 apart are ignored. */
  setLimits(lower, upper) {
    if (upper - lower >= 1) this.limits = [lower, upper];
    const [low, high] = this.limits;
    const values = { lower: low, upper: high, width: high - low, level: (low + high) / 2 };
    for (const [id, value] of Object.entries(values)) getElement(id).value = Math.round(value);
    this.requestRedraw();
  }

  setWindow(width, level) {
    this.setLimits(level - width / 2, level + width / 2);
  }

  /** Right widens the window and down raises the level. With limits, they raise the upper and the lower one. */
  dragWindow(x, y) {
    const [low, high] = this.limits;
    const [width, step] = [high - low, (high - low) * DRAG_SENSITIVITY];
    if (this.usesLimits) this.setLimits(Math.max(low + y * step, 0), high + x * step);
    else this.setWindow(width + x * step, (low + high) / 2 + y * step);
  }

  toggleOverlay() {
    this.showsOverlay = !this.showsOverlay;
    this.requestRedraw();
  }
}
