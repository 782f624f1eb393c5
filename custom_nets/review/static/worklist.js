// The list of cases. Its order changes only when the user sorts it, so "next" stays what they saw.

import { getJson } from "./api_client.js";
import { createElement, formatNumber, getElement } from "./dom.js";
import { replaceCliOptions } from "./messages.js";

const collator = new Intl.Collator(undefined, { numeric: true });
const UNDECIDED_STATES = ["unchecked", "corrected", "failed"];

export const showState = (element, state) =>
  Object.assign(element, { textContent: state, className: `state ${state}` });

const mapIndicesByName = (cases) => new Map(cases.map(({ name }, index) => [name, index]));

export class Worklist {
  constructor(openCase) {
    this.openCase = openCase;
    this.cases = [];
    this.rows = new Map();
    this.pendingSaves = new Map();
    getElement("search").oninput = () => this.filterCases();
    getElement("search").addEventListener(
      "keydown",
      ({ key }) => key === "Enter" && openCase(this.visibleCases[0]?.name),
    );
  }

  async loadCases() {
    const request = getJson("cases");
    this.latestRequest = request;
    const { directory, columns, cases, commands } = await request;
    if (request !== this.latestRequest) return;
    const indices = mapIndicesByName(this.cases);
    const getIndex = ({ name }) => indices.get(name) ?? cases.length;
    this.cases = cases.sort((first, second) => getIndex(first) - getIndex(second));
    getElement("directory").textContent = document.title = `Review: ${directory}`;
    getElement("commands").replaceChildren(...commands.map((command) => createElement("code", {}, command)));
    if (!this.columns) this.showSortOrders(columns);
    this.columns = columns;
    for (const entry of this.cases) this.showCase(entry);
    const reviewedCount = cases.filter(({ state }) => state !== "unchecked" && state !== "failed").length;
    getElement("progress").textContent = `${reviewedCount} of ${cases.length} reviewed`;
    this.filterCases();
  }

  showSortOrders(columns) {
    const indices = mapIndicesByName(this.cases);
    const compareValues = (index, sign) => (first, second) =>
      (first.values[index] === null) - (second.values[index] === null) ||
      sign * (first.values[index] - second.values[index]);
    const orders = [
      ["Failed and flagged first", (first, second) => indices.get(first.name) - indices.get(second.name)],
      ["By name", (first, second) => collator.compare(first.name, second.name)],
      ["By status", (first, second) => collator.compare(first.state, second.state)],
      ...columns.flatMap((title, index) => [
        [`${title}: ascending`, compareValues(index, 1)],
        [`${title}: descending`, compareValues(index, -1)],
      ]),
    ];
    getElement("order").replaceChildren(...orders.map(([title]) => new Option(title)));
    getElement("order").onchange = ({ target }) => {
      this.cases.sort(orders[target.selectedIndex][1]);
      this.filterCases();
    };
  }

  showCase(entry) {
    const { name, flags, values } = entry;
    if (!this.rows.has(name)) this.rows.set(name, createElement("li", { onclick: () => this.openCase(name) }));
    const state = this.pendingSaves.has(name) ? "saving" : entry.state;
    const [row, cacheKey] = [this.rows.get(name), JSON.stringify([entry, state])];
    if (row.cacheKey === cacheKey) return;
    const summaries = this.columns.flatMap((title, index) => {
      const [quantity, unit] = title.replace(" kidney", "").split(", ");
      return values[index] === null ? [] : `${quantity} ${formatNumber(values[index], 0)}\u00a0${unit}`;
    });
    row.replaceChildren(
      showState(createElement("span"), state),
      createElement("div", { className: flags ? "flagged" : "" }, name),
      createElement("div", { className: "secondary" }, summaries.join(" · ")),
    );
    Object.assign(row, { title: replaceCliOptions(flags ?? ""), cacheKey });
  }

  /** Show the case as saving until `saving` has settled and the list has been reloaded. */
  async trackSave(name, saving) {
    const showCurrentState = () => this.showCase(this.cases.find((entry) => entry.name === name));
    this.pendingSaves.set(name, saving);
    showCurrentState();
    await saving;
    await this.loadCases().finally(() => {
      if (this.pendingSaves.get(name) === saving) this.pendingSaves.delete(name);
      showCurrentState();
    });
  }

  filterCases() {
    const query = getElement("search").value.toLowerCase();
    this.visibleCases = this.cases.filter(({ name, state, flags }) =>
      `${name} ${state} ${flags}`.toLowerCase().includes(query),
    );
    const rows = this.visibleCases.map(({ name }) => this.rows.get(name));
    const previousRows = [...getElement("list").children];
    if (rows.length !== previousRows.length || rows.some((row, index) => row !== previousRows[index]))
      getElement("list").replaceChildren(...rows);
  }

  selectCase(name) {
    for (const [rowName, row] of this.rows)
      if (rowName === name || row.ariaCurrent) row.ariaCurrent = rowName === name || null;
    this.rows.get(name)?.scrollIntoView({ block: "nearest" });
  }

  getNeighbour(name, offset) {
    return this.visibleCases[this.visibleCases.findIndex((entry) => entry.name === name) + offset]?.name;
  }

  /** Return the next case without a decision, wrapping around at the end. */
  findNextUndecided(name) {
    const index = this.visibleCases.findIndex((entry) => entry.name === name);
    const following = [...this.visibleCases.slice(index + 1), ...this.visibleCases.slice(0, Math.max(index, 0))];
    return following.find((entry) => UNDECIDED_STATES.includes(entry.state) && !this.pendingSaves.has(entry.name))
      ?.name;
  }
}
