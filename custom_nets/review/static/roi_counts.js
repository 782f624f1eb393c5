// The table of the pixel count and the total counts of each ROI in a planar image.

import { createElement, getElement } from "./dom.js";

export function showRoiCounts(pane) {
  const { masks } = pane.viewer;
  const createRow = (tag, texts) => createElement("tr", {}, ...texts.map((text) => createElement(tag, {}, text)));
  const rows = pane.visibleLabels.flatMap(({ title, layer, value }) => {
    const voxels = masks.getVoxels(layer);
    let [pixelCount, total] = [0, 0];
    for (let index = voxels.indexOf(value); index >= 0; index = voxels.indexOf(value, index + 1)) {
      pixelCount++;
      total += pane.getValue(index);
    }
    return pixelCount ? createRow("td", [title, pixelCount, Math.round(total)]) : [];
  });
  const table = getElement("roi-counts");
  table.tHead.replaceChildren(
    createRow("th", [`ROIs: ${pane.canvas.ariaLabel}`, "Pixels", `Gross ${pane.layout.unit}`]),
  );
  table.tBodies[0].replaceChildren(...rows);
}
