// Filling the slices between those on which the latest structure was drawn or erased.

import { postJson } from "./api_client.js";
import { Plane } from "./plane.js";
import { createMask, encodeRle, listRleIndices } from "./run_length_encoding.js";

const MAX_IN_PLANE_GAP_MM = 8;
const MAX_SLICE_GAP_MM = 30;

function measureStroke(stroke, sliceMm) {
  const { width, uMm, vMm, slice } = stroke.plane;
  const [min, max] = [Array(2).fill(Infinity), Array(2).fill(-Infinity)];
  for (const pixel of stroke.pixels) {
    for (const [axis, positionMm] of [(pixel % width) * uMm, Math.floor(pixel / width) * vMm].entries()) {
      min[axis] = Math.min(min[axis], positionMm);
      max[axis] = Math.max(max[axis], positionMm);
    }
  }
  return { stroke, min, max, positionMm: slice * sliceMm, sizeMm: Math.min(max[0] - min[0], max[1] - min[1]) };
}

/** Whether two strokes lie over each other. Large ones may be as many mm apart as they are wide. */
function areAdjacent(first, second) {
  const gapsMm = [0, 1].map((axis) => Math.max(first.min[axis] - second.max[axis], second.min[axis] - first.max[axis]));
  const maxSliceGapMm = Math.max(MAX_SLICE_GAP_MM, Math.min(first.sizeMm, second.sizeMm));
  return Math.max(...gapsMm) <= MAX_IN_PLANE_GAP_MM && Math.abs(first.positionMm - second.positionMm) <= maxSliceGapMm;
}

/** Return the latest stroke, and those of its label and axis that a chain of adjacent strokes joins to it. */
function findLatestStrokes(states, spacingMm) {
  const strokes = states.flatMap((state) => state.stroke ?? []);
  const latest = strokes.at(-1);
  const candidates = strokes
    .filter(({ label, plane }) => label === latest.label && plane.axis === latest.plane.axis)
    .map((stroke) => measureStroke(stroke, spacingMm[stroke.plane.axis]));
  const group = new Set(candidates.slice(-1));
  for (const member of group)
    for (const candidate of candidates) if (areAdjacent(member, candidate)) group.add(candidate);
  return [...group].map(({ stroke }) => stroke);
}

/** Return, in slice order, the pixels that `strokes` have painted (or erased) and that are still so. */
function collectKeySlices(masks, strokes, isErasing) {
  const matching = strokes.filter((stroke) => stroke.isErasing === isErasing);
  const keySlices = [...Map.groupBy(matching, (stroke) => stroke.plane.slice).values()].map((sliceStrokes) => {
    const [{ plane, label }] = sliceStrokes;
    const [voxels, shape] = [masks.getVoxels(label.layer), createMask(plane.width * plane.height)];
    const pixels = sliceStrokes.flatMap((stroke) => [...stroke.pixels]);
    for (const [position, index] of plane.getVoxelIndices(pixels).entries())
      shape[pixels[position]] = (voxels[index] === label.value) !== isErasing;
    return { slice: plane.slice, runs: encodeRle(shape), strokes: sliceStrokes };
  });
  return keySlices.filter(({ runs }) => runs.length).sort((first, second) => first.slice - second.slice);
}

/** Compute the voxels to change. Gaps that an earlier call filled are skipped, which preserves later corrections. */
export async function interpolateSlices(masks, spacingMm) {
  const history = masks.history.slice(0, masks.historyIndex + 1);
  const states = history.slice(history.findLastIndex((state) => state.isReplacement) + 1);
  const strokes = findLatestStrokes(states, spacingMm);
  const usedStrokes = new Set(states.flatMap((state) => state.interpolatedStrokes ?? []));
  const isNew = (keySlice) => keySlice.strokes.some((stroke) => !usedStrokes.has(stroke));
  const painted = collectKeySlices(masks, strokes, false);
  const isErasing = Boolean(strokes[0]?.isErasing) && !(painted.length > 1 && painted.some(isNew));
  const keySlices = isErasing ? collectKeySlices(masks, strokes, true) : painted;
  const gaps = keySlices
    .slice(1)
    .map((last, index) => [keySlices[index], last])
    .filter(([first, last]) => last.slice - first.slice > 1 && (isNew(first) || isNew(last)));
  if (!gaps.length) {
    throw new Error(
      `No slices to fill. Draw or erase one structure on two slices, at most ${MAX_SLICE_GAP_MM} mm apart, and fill again.`,
    );
  }
  const [{ plane, label }] = strokes;
  const geometry = { shape: [plane.height, plane.width], pixel_mm: [plane.vMm, plane.uMm] };
  const fillGap = async ([first, last]) => {
    const body = { ...geometry, first: first.runs, last: last.runs, count: last.slice - first.slice - 1 };
    return (await postJson("interpolate", {}, body)).flatMap((runs, offset) =>
      new Plane(masks, spacingMm, plane.axis, first.slice + 1 + offset).getVoxelIndices(listRleIndices(runs)),
    );
  };
  const indices = (await Promise.all(gaps.map(fillGap))).flat();
  const ranges = gaps.map(([first, last]) => [first.slice + 1, last.slice - 1]);
  return { indices, ranges, label, isErasing, strokes, axis: plane.axis };
}
