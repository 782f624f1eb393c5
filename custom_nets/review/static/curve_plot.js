// The renogram curves, with the furosemide time.

import { PlotPane } from "./plot_pane.js";

const CURVES = {
  left_cps: { name: "Left", line: { color: "#009eff", width: 2.5 } },
  right_cps: { name: "Right", line: { color: "#ff8c00", width: 2.5 } },
  left_cortex_cps: { name: "Left cortex", line: { color: "#009eff", width: 1, dash: "dot" } },
  right_cortex_cps: { name: "Right cortex", line: { color: "#ff8c00", width: 1, dash: "dot" } },
  heart_cps: { name: "Heart", line: { color: "#e5534b", width: 1 }, visible: "legendonly" },
};

export class CurvePlot extends PlotPane {
  constructor() {
    super("curves", "Renogram curves");
  }

  drawCurves(curves, furosemideMin) {
    const x = curves.time_s.map((timeS) => timeS / 60);
    const traces = Object.entries(CURVES)
      .filter(([key]) => key in curves)
      .map(([key, style]) => ({ ...style, x, y: curves[key], mode: "lines", hovertemplate: "%{y:.0f}" }));
    const marker = {
      type: "line",
      x0: furosemideMin,
      x1: furosemideMin,
      yref: "paper",
      y0: 0,
      y1: 1,
      line: { color: "#fff", dash: "dash", width: 1 },
      label: { text: "Furosemide", textposition: "end", textangle: 0, xanchor: "left", yanchor: "top" },
    };
    const axis = { gridcolor: "#262c33", zerolinecolor: "#48525d" };
    return this.drawPlot(traces, {
      margin: { l: 60, r: 10, t: 28, b: 42 },
      xaxis: { ...axis, title: { text: "Time after arrival, min" }, hoverformat: ".1f" },
      yaxis: { ...axis, title: { text: "Net counts/s" }, rangemode: "nonnegative" },
      legend: { orientation: "h", y: 1, yanchor: "bottom" },
      hovermode: "x unified",
      shapes: furosemideMin == null ? [] : [marker],
    });
  }
}
