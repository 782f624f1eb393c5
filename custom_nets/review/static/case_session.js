// The open case: its edit, its measurements, its draft, and saving it.

import { coalesceCalls, getJson, postJson } from "./api_client.js";
import { CurvePlot } from "./curve_plot.js";
import { createButton, createElement, formatColour, getElement } from "./dom.js";
import { DraftStore } from "./draft_store.js";
import { LabelEditor } from "./label_editor.js";
import { showMeasurements } from "./measurement_table.js";
import { showAlert, showError, showMessage } from "./messages.js";
import { MetadataForm } from "./metadata_form.js";
import { PaneInput } from "./pane_input.js";
import { listRleIndices } from "./run_length_encoding.js";
import { interpolateSlices } from "./slice_interpolation.js";
import { SurfacePlot } from "./surface_plot.js";
import { TOOL_CLASSES } from "./tools.js";
import { Viewer } from "./viewer.js";
import { showState } from "./worklist.js";

export class CaseSession {
  constructor(name, description, images) {
    this.name = name;
    this.description = description;
    this.viewer = new Viewer(description, images);
    this.masks = this.viewer.masks;
    this.savedState = this.masks.state;
    this.labels = description.labels.filter((label) => !label.read_only);
    this.editor = new LabelEditor(this.masks, this.labels);
    this.input = new PaneInput(this);
    this.form = new MetadataForm(
      "details",
      description.override_fields,
      description.overrides,
      description.header_values,
    );
    this.drafts = new DraftStore(name, description.scan_id);
    this.alerts = [];
    this.saveQueue = this.promptQueue = Promise.resolve();
    this.pendingSaveCount = this.pendingPromptCount = 0;
    this.requestMeasurement = coalesceCalls(
      (isSuperseded) => this.measureEdit(isSuperseded),
      (error) => this.viewer.isClosed || showError(error),
    );
    this.showControls();
    this.selectTool("navigate");
    this.selectLabel(0);
    this.updatePixelSize();
    this.showMeasurements(description.measurements);
    this.showStatus();
    this.viewer.toggleCine();
  }

  /** Stored measurements may be from another release, or predate an edit in another program, so they are recomputed. */
  async finishLoading() {
    await this.viewer.images.loading;
    if (this.viewer.isClosed) return;
    getElement("panes").dataset.loaded = this.name;
    await Promise.all([this.requestMeasurement(), this.offerDrafts()]);
  }

  showControls() {
    const { description } = this;
    const buttons = this.labels.map((label, index) => {
      const swatch = createElement("span", { className: "swatch" });
      swatch.style.background = formatColour(label.colour);
      const button = createButton(swatch, () => this.selectLabel(index));
      button.append(`${label.title} `, createElement("kbd", {}, index + 1));
      return button;
    });
    getElement("labels").replaceChildren(...buttons);
    getElement("brush-size").value = description.brush_diameter_mm;
    getElement("protect").checked = true;
    getElement("protect").onchange = ({ target }) =>
      Object.assign(this.editor, { protectsOtherLabels: target.checked });
    getElement("interpolate").hidden = getElement("toggle-3d").hidden = description.shape[0] === 1;
    getElement("toggle-3d").ariaPressed = false;
    getElement("roi-counts").hidden = !this.viewer.isPlanar;
    getElement("details").onchange = () => this.handleChange();
  }

  selectTool(toolName) {
    this.tool?.finish();
    this.tool?.cancel();
    this.toolName = toolName;
    this.tool = new TOOL_CLASSES[toolName](this);
    this.tool.setPreview(null);
    getElement("hint").textContent = this.tool.hint;
    for (const button of document.querySelectorAll("[data-tool]"))
      button.ariaPressed = button.dataset.tool === toolName;
    if (toolName === "one-click") this.preloadProbabilities();
  }

  /** Errors are ignored: they recur at the first click. */
  preloadProbabilities() {
    if (this.description.uses_probabilities) postJson("probabilities", { name: this.name }).catch(() => {});
  }

  selectLabel(index) {
    this.tool.finish();
    this.viewer.label = this.labels[index] ?? this.viewer.label;
    for (const [position, button] of [...getElement("labels").children].entries())
      button.ariaPressed = this.labels[position] === this.viewer.label;
    this.viewer.requestRedraw();
  }

  get isUnsaved() {
    return this.masks.state !== this.savedState || this.form.hasChanges || Boolean(this.tool.hasPendingEdit);
  }

  showStatus() {
    if (this.viewer.isClosed) return;
    const { description, masks } = this;
    showState(getElement("state"), this.pendingSaveCount ? "saving" : this.isUnsaved ? "unsaved" : description.state);
    getElement("save").disabled = !this.isUnsaved;
    getElement("undo").disabled = masks.historyIndex === 0;
    getElement("redo").disabled = masks.historyIndex === masks.history.length - 1;
    const versions = description.versions.toReversed().map(({ title, number }) => new Option(title, number));
    if (versions.length !== this.versionCount) getElement("versions").replaceChildren(...versions);
    this.versionCount = versions.length;
    getElement("versions").hidden = getElement("load-version").hidden = !versions.length;
  }

  showMeasurements(measurements) {
    this.rows = measurements.rows;
    showMeasurements(measurements, this.description, {
      jumpToVoxel: (voxel) => this.viewer.jumpToVoxel(voxel),
      acceptCandidate: ({ voxel, candidate_label: value }) => {
        const label = this.labels.find((candidate) => candidate.value === value);
        this.viewer.jumpToVoxel(voxel);
        this.segmentPrompt({ start: voxel, end: voxel, label, protectsOtherLabels: !label.parent });
      },
    });
    if (measurements.curves?.time_s) {
      this.curvePlot ??= new CurvePlot();
      this.curvePlot.drawCurves(measurements.curves, measurements.furosemide_min).catch(showError);
    } else {
      this.curvePlot?.close();
      this.curvePlot = null;
    }
  }

  jumpToNextLesion() {
    const lesions = this.rows.filter((row) => row.group);
    if (!lesions.length) return showMessage("This case has no lesion or candidate.");
    this.lesionIndex = ((this.lesionIndex ?? -1) + 1) % lesions.length;
    this.viewer.jumpToVoxel(lesions[this.lesionIndex].voxel);
    showMessage(lesions[this.lesionIndex].title);
  }

  toggleSurfacePlot() {
    this.surfacePlot?.close();
    this.surfacePlot = this.surfacePlot ? null : new SurfacePlot(this.name, this.viewer);
    getElement("toggle-3d").ariaPressed = Boolean(this.surfacePlot);
  }

  commitEdit(layer, changedCount, details) {
    if (!changedCount) return showMessage("Nothing changed. Check the selected label, and Protect other labels.");
    this.masks.commitLayer(layer, details);
    this.handleChange();
  }

  handleChange() {
    showMessage("");
    this.viewer.display.showsOverlay = true;
    this.updatePixelSize();
    this.showStatus();
    getElement("measurements").classList.add("stale");
    this.requestMeasurement();
    this.surfacePlot?.requestUpdate();
    this.storeDraft();
  }

  updatePixelSize() {
    this.viewer.pixelSizeOverrideMm = Number.parseFloat(
      String(this.form.values.pixel_mm ?? this.description.overrides.pixel_mm).replace(",", "."),
    );
    this.viewer.requestRedraw();
  }

  storeDraft() {
    const draft = { layers: this.masks.state.layers, overrides: this.form.values, revision: this.description.revision };
    this.drafts.storeDraft(this.isUnsaved ? draft : null);
  }

  async offerDrafts() {
    for (const draft of await this.drafts.loadDrafts()) {
      if (this.viewer.isClosed) return;
      const note = draft.revision === this.description.revision ? "" : " The case has been saved or rerun since.";
      const restoreDraft = () => {
        this.applyVersion(draft);
        this.drafts.deleteDraft(draft);
      };
      const text = `This case has unsaved changes from ${new Date(draft.time).toLocaleString()}.${note}`;
      this.alerts.push(showAlert(text, { Restore: restoreDraft, Discard: () => this.drafts.deleteDraft(draft) }));
    }
  }

  async measureEdit(isSuperseded) {
    if (this.viewer.isClosed) return;
    const edit = { layers: this.masks.state.layers, facts: this.form.getChanges() };
    const measurements = await postJson("measure", { name: this.name }, edit);
    if (isSuperseded() || this.viewer.isClosed) return;
    if (getElement("message").className === "disconnected") showMessage("");
    this.masks.setAutomaticRois(measurements.regions, this.tool.stroke?.label.layer);
    this.viewer.requestRedraw();
    this.showMeasurements(measurements);
  }

  stepHistory(offset) {
    if (this.tool.stroke) return;
    if (this.tool.polygon) return this.tool.cancel();
    this.masks.stepHistory(offset);
    this.handleChange();
  }

  async fillBetweenSlices() {
    this.tool.finish();
    const { indices, ranges, label, isErasing, strokes, axis } = await interpolateSlices(
      this.masks,
      this.description.spacing_mm,
    );
    const changedCount = this.editor[isErasing ? "eraseVoxels" : "paintVoxels"](indices, label);
    this.commitEdit(label.layer, changedCount, { interpolatedStrokes: strokes });
    const pane = this.viewer.panes[axis];
    const numbers = ranges.map((range) => range.map((slice) => pane.getSliceNumber(slice)).sort((a, b) => a - b));
    const texts = numbers.sort((a, b) => a[0] - b[0]).map((range) => [...new Set(range)].join(" to "));
    const slices = `${pane.layout.title.toLowerCase()} slices ${texts.join(", ")}`;
    if (changedCount) showMessage(`${isErasing ? "Erased" : "Filled"} ${label.title.toLowerCase()} on ${slices}.`);
  }

  /** Prompts are applied in order, each to the result of the previous one. */
  segmentPrompt({ start, end, label, isErasing = false, protectsOtherLabels }) {
    const updatePendingCount = (offset) => {
      this.pendingPromptCount += offset;
      if (!this.viewer.isClosed) getElement("panes").ariaBusy = this.pendingPromptCount > 0;
    };
    const applyPrompt = async () => {
      showMessage("Segmenting… The first click on a case may wait for the network.");
      const body = { mask: this.masks.state.layers.mask, start, end, label: label.value, is_erasing: isErasing };
      const indices = listRleIndices(await postJson("prompt", { name: this.name }, body));
      if (this.viewer.isClosed) return;
      this.commitEdit(
        "mask",
        this.editor[isErasing ? "eraseVoxels" : "paintVoxels"](indices, label, protectsOtherLabels),
      );
    };
    updatePendingCount(1);
    this.promptQueue = this.promptQueue
      .then(applyPrompt)
      .catch(showError)
      .finally(() => updatePendingCount(-1));
  }

  applyVersion({ layers, overrides }) {
    this.tool.cancel();
    this.masks.replaceLayers(layers);
    if (overrides) this.form.setValues(overrides);
    this.handleChange();
  }

  /** Without `version`, load the automatic segmentation. */
  async loadVersion(version) {
    this.applyVersion(await getJson("version", { name: this.name, ...(version && { version }) }));
  }

  /** Save the edit as it is now, after any earlier save. Editing can continue meanwhile. */
  saveEdit(verdict) {
    this.tool.finish();
    const [{ state }, { values }, { description }] = [this.masks, this.form, this];
    const sendEdit = async () => {
      const body = {
        layers: state.layers,
        facts: this.form.getChanges(values),
        revision: description.revision,
        verdict,
      };
      Object.assign(description, await postJson("save", { name: this.name }, body));
      this.savedState = state;
      this.form.savedValues = values;
    };
    this.pendingSaveCount++;
    this.showStatus();
    const saving = this.saveQueue.then(sendEdit).finally(() => {
      this.pendingSaveCount--;
      this.storeDraft();
      this.showStatus();
    });
    this.saveQueue = saving.catch(() => {}); // The caller reports the error.
    return saving;
  }

  close() {
    this.curvePlot?.close();
    this.surfacePlot?.close();
    this.viewer.close();
    for (const alert of this.alerts) alert.remove();
  }
}
