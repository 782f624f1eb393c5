// The flags, and the current measurements beside the automatic ones.

import { createButton, createElement, formatNumber, getElement } from "./dom.js";
import { replaceCliOptions } from "./messages.js";

const isUnavailable = (row) => Boolean(row.minor) && row.values.every((value) => value === null);

/** Map each row to its automatic counterpart: by title or, for a lesion or candidate, one to one by location. */
function matchAutomaticRows(rows, automaticRows, spacingMm) {
  const pairs = rows.flatMap((row) =>
    automaticRows.flatMap((automatic) => {
      if (!row.group) return automatic.title === row.title ? { row, automatic, distanceMm: 0 } : [];
      if (automatic.group !== row.group) return [];
      const distanceMm = Math.hypot(...spacingMm.map((mm, axis) => mm * (row.voxel[axis] - automatic.voxel[axis])));
      return distanceMm <= Math.max(row.radius_mm, automatic.radius_mm) ? { row, automatic, distanceMm } : [];
    }),
  );
  const [matches, used] = [new Map(), new Set()];
  for (const { row, automatic } of pairs.sort((first, second) => first.distanceMm - second.distanceMm)) {
    if (matches.has(row) || used.has(automatic)) continue;
    matches.set(row, automatic);
    used.add(automatic);
  }
  return matches;
}

function createRow(row, automatic, { jumpToVoxel, acceptCandidate }) {
  const formatValues = ({ values }) =>
    values.map((value) => formatNumber(value, row.digits) + (row.group && value !== null ? "\u00a0ml" : ""));
  const title = row.voxel ? createButton(row.title, () => jumpToVoxel(row.voxel), { className: "link" }) : row.title;
  const comparison = row.candidate_label
    ? createButton("Add", () => acceptCandidate(row), { className: "add-candidate", ariaLabel: `Add ${row.title}` })
    : createElement("span", { className: "secondary" }, automatic ? formatValues(automatic).join(" / ") : "");
  const cells = [title, ...formatValues(row), comparison].map((content) => createElement("td", {}, content));
  return createElement("tr", { className: isUnavailable(row) ? "unavailable" : row.minor ? "" : "major" }, ...cells);
}

export function showMeasurements({ rows, flags }, description, callbacks) {
  const titles = ["", ...description.columns, "Automatic"];
  const matches = matchAutomaticRows(rows, description.automatic ?? [], description.spacing_mm);
  const unavailable = Map.groupBy(rows.filter(isUnavailable), (row) => row.reason);
  const sorted = [...rows.filter((row) => !isUnavailable(row)), ...[...unavailable.values()].flat()];
  const elements = sorted.flatMap((row, index) => {
    const element = createRow(row, matches.get(row), callbacks);
    if (!row.reason || (!row.candidate_label && row.reason === sorted[index + 1]?.reason)) return element;
    const reason = createElement(
      "td",
      { colSpan: titles.length, className: "secondary" },
      replaceCliOptions(row.reason),
    );
    return [element, createElement("tr", { className: "reason" }, reason)];
  });
  const table = getElement("measurements");
  table.tHead.replaceChildren(createElement("tr", {}, ...titles.map((title) => createElement("th", {}, title))));
  table.tBodies[0].replaceChildren(...elements);
  table.classList.remove("stale");
  showFlags(flags);
}

export function showFlags(flags) {
  getElement("flags").replaceChildren(...flags.map((flag) => createElement("li", {}, replaceCliOptions(flag))));
}
