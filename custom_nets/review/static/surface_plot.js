// The 3D view of the kidneys and lesions.

import { coalesceCalls, postJson } from "./api_client.js";
import { formatColour } from "./dom.js";
import { showError } from "./messages.js";
import { PlotPane } from "./plot_pane.js";

export class SurfacePlot extends PlotPane {
  constructor(name, viewer) {
    super("surfaces", "3D view");
    this.name = name;
    this.viewer = viewer;
    this.requestUpdate = coalesceCalls(() => this.element.isConnected && this.drawSurfaces(), showError);
    this.requestUpdate();
  }

  async drawSurfaces() {
    const { masks, description } = this.viewer;
    const meshes = await postJson("surfaces", { name: this.name }, { mask: masks.state.layers.mask });
    const traces = meshes.map(({ label: value, ...mesh }) => {
      const { title, colour, parent } = description.labels.find((label) => label.value === value);
      const style = { color: formatColour(colour), opacity: parent ? 1 : 0.35, lighting: { ambient: 0.55 } };
      return { ...mesh, ...style, type: "mesh3d", name: title, hoverinfo: "name" };
    });
    const [xaxis, yaxis, zaxis] = Array.from({ length: 3 }, () => ({ visible: false }));
    const camera = { eye: { x: 0, y: -2.4, z: 0.2 } }; // From the front, in LPS coordinates.
    await this.drawPlot(traces, {
      margin: { l: 0, r: 0, t: 0, b: 0 },
      scene: { xaxis, yaxis, zaxis, camera, aspectmode: "data", annotations: createSideLabels(meshes) },
    });
    this.plot.ariaLabel = `3D view: ${traces.map((trace) => trace.name).join(", ")}`;
  }
}

/** R and L at the ends of the x axis, which turn with the surfaces. */
function createSideLabels(meshes) {
  const points = meshes.flatMap(({ x, y, z }) => x.map((_, index) => ({ x: x[index], y: y[index], z: z[index] })));
  points.sort((first, second) => first.x - second.x);
  if (!points.length) return [];
  return [
    { ...points[0], text: "R", showarrow: false, yshift: 40 },
    { ...points.at(-1), text: "L", showarrow: false, yshift: 40 },
  ];
}
