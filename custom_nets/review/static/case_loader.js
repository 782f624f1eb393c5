// Downloading a case's description and images, and prefetching the next case.

import { getBytes, getJson } from "./api_client.js";

const VOXELS_PER_REQUEST = 2e6;
let prefetched = null;

/** The voxel at which a case opens: the largest tumour, else a kidney, else the centre. */
export const getInitialCursor = ({ measurements, shape }) => [
  ...(measurements.rows.findLast((row) => row.voxel && !row.minor)?.voxel ?? shape.map((size) => size >> 1)),
];

class ImageStack {
  constructor(name, description) {
    this.name = name;
    this.revision = description.revision;
    this.sliceSize = description.shape[1] * description.shape[2];
    this.values = new Int16Array(description.image_count * this.sliceSize);
    this.chunkLength = Math.ceil(VOXELS_PER_REQUEST / this.sliceSize);
    this.chunkCount = Math.ceil(description.image_count / this.chunkLength);
    this.loadedChunks = new Set();
    this.cursor = getInitialCursor(description);
    this.loading = this.loadChunks();
    this.loading.catch(() => this.cancelLoading()); // The viewer reports the error.
  }

  hasSlice(slice) {
    return this.loadedChunks.has(Math.floor(slice / this.chunkLength));
  }

  /** The chunks nearest to `cursor` load first. */
  async loadChunks() {
    const { name, chunkLength } = this;
    const queue = [...Array(this.chunkCount).keys()];
    const getDistance = (chunk) => Math.abs((chunk + 0.5) * chunkLength - 0.5 - this.cursor[0]);
    const loadNext = async () => {
      const chunk = queue.sort((first, second) => getDistance(second) - getDistance(first)).pop();
      const start = chunk * chunkLength;
      const bytes = await getBytes("images", { name, start, stop: start + chunkLength });
      this.values.set(new Int16Array(bytes), start * this.sliceSize);
      this.loadedChunks.add(chunk);
      this.onProgress?.();
    };
    const loadRemaining = async () => {
      while (queue.length && !this.isCancelled) await loadNext();
    };
    await loadNext();
    await Promise.all([loadRemaining(), loadRemaining()]);
  }

  cancelLoading() {
    this.isCancelled = true;
  }
}

/** The description is always fetched again, as the case may have changed since it was prefetched. */
export async function loadCase(name) {
  const cached = prefetched;
  prefetched = null;
  if (cached?.name !== name) cached?.images?.cancelLoading();
  const description = await getJson("case", { name });
  if (description.error) return { description };
  const isCurrent = cached?.name === name && cached.images?.revision === description.revision;
  return {
    description,
    images: isCurrent && !cached.images.isCancelled ? cached.images : new ImageStack(name, description),
  };
}

/** Errors are ignored: they recur when the case is opened. */
export async function prefetchCase(name) {
  const entry = { name };
  prefetched = entry;
  const description = await getJson("case", { name }).catch(() => null);
  if (prefetched === entry && description?.shape) entry.images = new ImageStack(name, description);
}
