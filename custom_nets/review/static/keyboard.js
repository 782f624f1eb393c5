// Keyboard shortcuts. A button's shortcut is its `data-key` attribute; the others are listed here.

import { getElement } from "./dom.js";
import { toggleMaximised } from "./pane.js";

const ZOOM_FACTOR = 1.25;
const ARROW_OFFSETS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };
const CONTROL_KEYS = ["enter", " ", "pageup", "pagedown", ...Object.keys(ARROW_OFFSETS)];

function selectNextOption(id) {
  const select = getElement(id);
  select.selectedIndex = (select.selectedIndex + 1) % select.length;
  select.dispatchEvent(new Event("change"));
}

const SESSION_SHORTCUTS = {
  arrowup: ({ input }) => input.stepPosition(-1),
  arrowdown: ({ input }) => input.stepPosition(1),
  pageup: ({ input }) => input.stepPosition(-10),
  pagedown: ({ input }) => input.stepPosition(10),
  "+": ({ viewer }) => viewer.zoomPanes(ZOOM_FACTOR),
  "=": ({ viewer }) => viewer.zoomPanes(ZOOM_FACTOR),
  "-": ({ viewer }) => viewer.zoomPanes(1 / ZOOM_FACTOR),
  h: ({ viewer }) => viewer.display.toggleOverlay(),
  m: ({ viewer }) => toggleMaximised(document.querySelector(".pane:has(.plot):hover") ?? viewer.activePane.element),
  q: ({ viewer }) => viewer.activateNextPane(),
  n: (session) => session.jumpToNextLesion(),
  t: ({ input }, event) => input.clickAtCursor(event),
  w: () => selectNextOption("window"),
  u: () => selectNextOption("colour-map"),
  " ": ({ viewer }) => viewer.toggleCine(),
  "[": () => getElement("brush-size").stepDown(),
  "]": () => getElement("brush-size").stepUp(),
  delete: ({ viewer }) => Object.assign(viewer, { rulers: [] }).requestRedraw(),
  enter: ({ tool }, event) => tool.finish(event.shiftKey),
  escape: (session) => (session.tool.polygon ? session.tool.cancel() : session.selectTool("navigate")),
};

/** Return the action for a key press, or nothing if the press belongs to the browser or to the focused control. */
function findAction(event, session) {
  const { target, shiftKey } = event;
  const key = event.key.toLowerCase();
  const isCommand = (event.ctrlKey || event.metaKey) && !event.altKey;
  const isEditingValue = target.matches("select, input:not([type=checkbox], [type=range])");
  if (target.closest("dialog") || (isCommand && !["s", "z", "y"].includes(key))) return;
  if (isEditingValue && (key === "escape" || (key === "enter" && target.matches("input")))) return () => target.blur();
  if (isEditingValue && !(isCommand && key === "s")) return;
  if (target !== document.body && key === "escape") return () => target.blur();
  if (target !== document.body && CONTROL_KEYS.includes(key)) return;
  if (key === "/") return () => getElement("search").focus();
  const buttonKey = key === "z" && shiftKey ? "y" : key;
  const button = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === buttonKey);
  if (button) return () => event.repeat || button.closest("[hidden]") || button.click();
  if (!session) return;
  if (/^[1-9]$/.test(key)) return () => session.selectLabel(key - 1);
  if (shiftKey && key in ARROW_OFFSETS) return () => session.input.moveCursor(...ARROW_OFFSETS[key]);
  if (key in SESSION_SHORTCUTS) return () => SESSION_SHORTCUTS[key](session, event);
}

export function bindKeyboard(getSession) {
  let isUsingPointer = false;
  addEventListener("pointerdown", () => {
    isUsingPointer = true;
  });
  addEventListener("keydown", (event) => {
    isUsingPointer = false;
    const runAction = findAction(event, getSession());
    if (!runAction) return;
    event.preventDefault();
    runAction();
  });
  // A control that was used with the pointer releases the focus, so that the shortcuts keep working.
  const releaseFocus = (target, selector) => isUsingPointer && target.closest(selector)?.blur();
  addEventListener("click", ({ target }) => releaseFocus(target, "button, summary, [type=checkbox], [type=range]"));
  addEventListener("change", ({ target }) => releaseFocus(target, "select"));
}
