// A pane that Plotly draws. The library is large, so it loads on first use.

import { createElement, getElement } from "./dom.js";
import { createPaneElement } from "./pane.js";

let plotlyLoading = null;

function loadPlotly() {
  plotlyLoading ??= new Promise((resolve, reject) => {
    const onerror = () => {
      plotlyLoading = null;
      reject(new Error("The plotting library did not load."));
    };
    document.head.append(createElement("script", { src: "plotly.js", onload: () => resolve(window.Plotly), onerror }));
  });
  return plotlyLoading;
}

export class PlotPane {
  constructor(id, title) {
    this.plot = createElement("div", { id, className: "plot" });
    this.element = createPaneElement(title, this.plot);
    this.resizeObserver = new ResizeObserver(() => this.plot.clientWidth && this.plotly?.Plots.resize(this.plot));
    this.resizeObserver.observe(this.plot);
    getElement("panes").append(this.element);
  }

  /** The user's zoom and camera persist across calls. */
  async drawPlot(traces, layout) {
    const plotly = await loadPlotly();
    if (!this.element.isConnected) return;
    const theme = { paper_bgcolor: "#000", plot_bgcolor: "#000", font: { color: "#c9d1d9" }, uirevision: 1 };
    await plotly.react(this.plot, traces, { ...theme, ...layout }, { displayModeBar: false, showTips: false });
    this.plotly = plotly;
  }

  close() {
    this.resizeObserver.disconnect();
    this.plotly?.purge(this.plot);
    this.element.remove();
  }
}
