// The transient message over the images, and the persistent alerts beside them.

import { ConnectionError } from "./api_client.js";
import { createButton, createElement, getElement } from "./dom.js";

const CLI_OPTION = /(?<=^|\s)--(not-)?([a-z][a-z-]*)(?: (\w+(?:,\w+)*))?/g;
const formFields = new Map();

export function registerFields(fields) {
  for (const field of fields) formFields.set(field.name.replaceAll("_", "-"), field);
}

function formatOption(_match, negation, name, nextWord = "") {
  const { title, choices } = formFields.get(name);
  const isBoolean = choices?.includes("true");
  const isValue = !isBoolean && (choices ? choices.includes(nextWord) : /^(\d|[A-Z]{3}$)/.test(nextWord));
  if (isValue) return `“${title}: ${nextWord}”`;
  return `“${title}${isBoolean ? `: ${negation ? "no" : "yes"}` : ""}” ${nextWord}`.trim();
}

/** Server messages name command-line options. Name the form field instead, or omit the sentence if there is none. */
export function replaceCliOptions(text) {
  const hasFields = (sentence) => sentence.matchAll(CLI_OPTION).every((match) => formFields.has(match[2]));
  const sentences = text.split(/(?<=\.) /).filter(hasFields);
  return sentences.length ? sentences.join(" ").replace(CLI_OPTION, formatOption) : text.replace(CLI_OPTION, "$2 $3");
}

export function showMessage(text, level = "info") {
  Object.assign(getElement("message"), { textContent: replaceCliOptions(text), hidden: !text, className: level });
}

export const showError = (error) =>
  showMessage(error.message, error instanceof ConnectionError ? "disconnected" : "error");

/** The alert stays until one of `actions`, a map from button titles to callbacks, is chosen. */
export function showAlert(text, actions) {
  const alert = createElement(
    "div",
    { className: "alert", role: "alert" },
    createElement("p", {}, replaceCliOptions(text)),
  );
  for (const [title, runAction] of Object.entries(actions)) {
    const handleClick = () => {
      alert.remove();
      runAction?.();
    };
    alert.append(createButton(title, handleClick));
  }
  getElement("alerts").append(alert);
  return alert;
}
