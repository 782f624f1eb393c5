// Opening, saving and re-segmenting cases, and the page's buttons.

import { buildUrl, postJson } from "./api_client.js";
import { loadCase, prefetchCase } from "./case_loader.js";
import { CaseSession } from "./case_session.js";
import { createElement, getElement } from "./dom.js";
import { bindKeyboard } from "./keyboard.js";
import { showFlags } from "./measurement_table.js";
import { showAlert, showError, showMessage } from "./messages.js";
import { MetadataForm } from "./metadata_form.js";
import { showState, Worklist } from "./worklist.js";

const SESSION_ELEMENT_IDS = [
  "toolbars",
  "accept",
  "reject",
  "save",
  "history",
  "measurements",
  "roi-counts",
  "details",
];

const worklist = new Worklist((name) => runExclusively(() => leaveForCase(name)));
let [caseName, description, session, readingForm] = [];
let isBusy = false;

/** Actions are dropped while another runs, so that a repeated key press accepts no case unseen. */
async function runExclusively(runAction) {
  if (isBusy) return;
  isBusy = document.body.ariaBusy = true;
  try {
    await runAction();
  } catch (error) {
    showError(error);
  } finally {
    isBusy = document.body.ariaBusy = false;
  }
}

const hasUnsavedChanges = () => session?.isUnsaved || readingForm?.hasChanges;

async function leaveForCase(name) {
  if (name === undefined) return;
  await session?.saveQueue;
  if (hasUnsavedChanges() && !confirm(`Discard the unsaved changes to ${caseName}?`)) return;
  session?.drafts.storeDraft(null);
  await openCase(name);
}

async function openCase(name) {
  session?.close();
  [caseName, description, session, readingForm] = [name];
  clearPage();
  history.replaceState(null, "", `#${encodeURIComponent(name)}`);
  worklist.selectCase(name);
  await worklist.pendingSaves.get(name);
  const loaded = await loadCase(name).catch((error) => ({ description: { error: error.message, state: "failed" } }));
  ({ description } = loaded);
  const { reading_fields: fields = [], overrides = {}, header_values: headerValues } = description;
  readingForm = new MetadataForm("reading", fields, overrides, headerValues);
  getElement("reading").open = Boolean(description.error);
  if (description.error) return showFailure();
  for (const id of SESSION_ELEMENT_IDS) getElement(id).hidden = false;
  const opened = new CaseSession(name, description, loaded.images);
  session = opened;
  opened.finishLoading().then(() => opened === session && prefetchNextCase(), showError);
}

function prefetchNextCase() {
  const name = worklist.findNextUndecided(caseName);
  if (name) prefetchCase(name);
}

function clearPage() {
  showMessage("");
  showFlags([]);
  showState(getElement("state"), "opening");
  for (const id of [...SESSION_ELEMENT_IDS.slice(1), "reading"]) getElement(id).hidden = true;
  getElement("name").textContent = caseName;
  getElement("report").href = buildUrl("report", { name: caseName });
  getElement("hint").textContent = getElement("readout").textContent = "";
  Object.assign(getElement("panes"), { ariaBusy: false, className: "" }).replaceChildren();
  Object.assign(getElement("panes").dataset, { loaded: "", displayed: "" });
}

function showFailure() {
  const image = createElement("img", { src: buildUrl("preview", { name: caseName }), alt: "The input, as stored" });
  image.onerror = () =>
    image.replaceWith(createElement("p", { className: "secondary" }, "The input has no readable image."));
  getElement("panes").replaceChildren(image);
  getElement("toolbars").hidden = true;
  getElement("reject").hidden = !description.reading_fields; // Else the case has a result that cannot be opened.
  getElement("hint").textContent = "The image is shown as stored in the file. Its left and right are unverified.";
  showState(getElement("state"), description.state);
  showFlags([description.error]);
}

/** `saving` continues in the background. Its failure, and a change of status that was not requested, raise an alert. */
function trackSave(name, saving) {
  const reportFailure = (error) => {
    const actions = { "Open case": () => worklist.openCase(name), Dismiss: null };
    showAlert(`${name} was not saved. ${error.message}`, actions);
  };
  return worklist.trackSave(name, saving.catch(reportFailure)).catch(showError);
}

function saveEdit() {
  if (readingForm.hasChanges) return resegmentCase();
  if (!session?.isUnsaved) return;
  const [saved, previousState] = [session, description.state];
  const announceState = () => {
    const { state } = saved.description;
    if (previousState === "accepted" && state !== "accepted")
      showAlert(`${saved.name} is no longer accepted, as its segmentation changed. It is now ${state}.`, {
        Dismiss: null,
      });
    else if (saved === session) showMessage(`Saved. The case is ${state === previousState ? "still " : ""}${state}.`);
  };
  trackSave(caseName, saved.saveEdit(null).then(announceState));
}

async function decideCase(verdict) {
  if (!description) return;
  if (verdict === "accepted") {
    if (getElement("panes").dataset.loaded !== caseName || session.pendingPromptCount)
      return showMessage("The case is still loading or segmenting. Accept it when that has finished.");
    if (readingForm.hasChanges) return resegmentCase();
  } else if (readingForm.hasChanges && !confirm("Reject the case without applying the changes under Acquisition?"))
    return;
  const name = caseName;
  const saving = session ? session.saveEdit(verdict) : postJson("reject-failure", { name });
  const tracking = trackSave(name, saving);
  const nextName = worklist.findNextUndecided(name);
  if (nextName) return openCase(nextName);
  await tracking;
  const { state } = worklist.cases.find((entry) => entry.name === name);
  if (!session) showState(getElement("state"), state);
  if (state === verdict) showMessage("This was the last listed case without a decision.");
}

async function resegmentCase() {
  session?.tool.finish();
  await session?.saveQueue;
  const reasons = [
    readingForm.hasChanges && session && "The changes under Acquisition apply only when the case is re-segmented.",
    session && description.state !== "unchecked" && `The case is ${description.state}; it is kept as a version.`,
    session?.isUnsaved && "Your unsaved changes are saved as a version first.",
  ].filter(Boolean);
  if (reasons.length && !confirm(`${reasons.join(" ")} Re-segment ${caseName} now?`)) return;
  showMessage("Re-segmenting…");
  if (session?.isUnsaved) await session.saveEdit(null);
  await postJson("resegment", { name: caseName }, { facts: readingForm.getChanges(), revision: description.revision });
  await worklist.loadCases();
  await openCase(caseName);
}

const exclusiveActions = {
  accept: () => decideCase("accepted"),
  reject: () => decideCase("rejected"),
  save: saveEdit,
  resegment: resegmentCase,
  interpolate: () => session?.fillBetweenSlices(),
  automatic: () => session?.loadVersion(),
  "load-version": () => session?.loadVersion(getElement("versions").value),
  next: () => leaveForCase(worklist.getNeighbour(caseName, 1)),
  previous: () => leaveForCase(worklist.getNeighbour(caseName, -1)),
};
const immediateActions = {
  undo: () => session?.stepHistory(-1),
  redo: () => session?.stepHistory(1),
  fit: () => session?.viewer.resetZoom(),
  "zoom-kidneys": () => session?.viewer.zoomToKidneys(),
  "toggle-3d": () => session?.toggleSurfacePlot(),
  "show-help": () => getElement("help").showModal(),
};

for (const [id, runAction] of Object.entries(exclusiveActions))
  getElement(id).onclick = () => runExclusively(runAction);
for (const [id, runAction] of Object.entries(immediateActions)) getElement(id).onclick = runAction;
for (const button of document.querySelectorAll("[data-tool]"))
  button.onclick = () => session?.selectTool(button.dataset.tool);
for (const button of document.querySelectorAll("[data-key]"))
  button.append(" ", createElement("kbd", {}, button.dataset.key.toUpperCase()));
for (const form of document.forms) form.onsubmit = (event) => event.preventDefault();
getElement("details").oninput = () => session?.showStatus();
addEventListener(
  "beforeunload",
  (event) => (hasUnsavedChanges() || worklist.pendingSaves.size) && event.preventDefault(),
);
bindKeyboard(() => session);

runExclusively(async () => {
  await worklist.loadCases();
  const requestedName = decodeURIComponent(location.hash.slice(1));
  await openCase(
    worklist.rows.has(requestedName) ? requestedName : (worklist.findNextUndecided() ?? worklist.cases[0].name),
  );
});
