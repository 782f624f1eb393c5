// A form of metadata overrides. An empty field uses the header's value, which is its placeholder.

import { createElement, getElement } from "./dom.js";
import { registerFields } from "./messages.js";

const CHOICE_TITLES = { true: "yes", false: "no" };

function createInput({ name, choices }, headerValue) {
  const placeholder = headerValue === undefined ? "" : `${CHOICE_TITLES[headerValue] ?? headerValue} (header)`;
  if (!choices) return createElement("input", { name, placeholder, autocomplete: "off" });
  const options = choices.map((choice) => new Option(CHOICE_TITLES[choice] ?? choice, choice));
  return createElement("select", { name }, new Option(placeholder, ""), ...options);
}

export class MetadataForm {
  /** `id` names the `details` element that holds the form. */
  constructor(id, fields, overrides, headerValues = {}) {
    registerFields(fields);
    this.inputs = fields.map((field) =>
      createInput(field, field.name in overrides ? undefined : headerValues[field.name]),
    );
    this.setValues(overrides);
    this.savedValues = this.values;
    const labels = fields.map(({ title }, index) => createElement("label", {}, title, this.inputs[index]));
    getElement(id)
      .querySelector("form")
      .replaceChildren(...labels);
    getElement(id).hidden = !fields.length;
  }

  get values() {
    return Object.fromEntries(this.inputs.map((input) => [input.name, input.value.trim()]));
  }

  setValues(values) {
    for (const input of this.inputs) input.value = values[input.name] ?? "";
  }

  getChanges(values = this.values) {
    return Object.fromEntries(Object.entries(values).filter(([name, text]) => text !== this.savedValues[name]));
  }

  get hasChanges() {
    return Object.keys(this.getChanges()).length > 0;
  }
}
