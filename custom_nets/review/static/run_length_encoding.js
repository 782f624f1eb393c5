// Masks as flat lists of a start index, a length and a value for each run.

/** Padded, so that `encodeRle` can skip eight zero voxels at a time. */
export const createMask = (size) => new Uint8Array(8 * Math.ceil(size / 8));

export function encodeRle(voxels) {
  const words = new Float64Array(voxels.buffer);
  const runs = [];
  for (let word = 0; word < words.length; word++) {
    if (words[word] === 0) continue;
    for (let index = 8 * word; index < 8 * word + 8; index++) {
      if (!voxels[index]) continue;
      if (voxels[index] === voxels[index - 1]) runs[runs.length - 2]++;
      else runs.push(index, 1, voxels[index]);
    }
  }
  return runs;
}

export function decodeRle(voxels, runs) {
  voxels.fill(0);
  for (let run = 0; run < runs.length; run += 3) voxels.fill(runs[run + 2], runs[run], runs[run] + runs[run + 1]);
}

export function listRleIndices(runs) {
  const indices = [];
  for (let run = 0; run < runs.length; run += 3) {
    for (let index = runs[run]; index < runs[run] + runs[run + 1]; index++) indices.push(index);
  }
  return indices;
}
