// DOM helpers. Text is always set as text, never as markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const createButton = (text, onclick, properties = {}) =>
  createElement("button", { type: "button", onclick, ...properties }, text);

export const formatNumber = (value, digits = 1) => (value == null ? "–" : value.toFixed(digits));

export const formatColour = (rgb) => `rgb(${rgb.join(" ")})`;

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
