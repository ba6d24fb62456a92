// Fields, and buttons that ask the server for something.

import { h, redraw } from "./dom.js";
import { capital } from "./words.js";

export const failure = (text, ...more) => text && h("div", { class: "message bad", role: "alert" }, h("p", null, capital(text)), more);
export const success = (...parts) => h("div", { class: "message good", role: "status" }, parts);
export const empty = (...parts) => h("p", { class: "empty" }, parts);
export const notes = (texts) => texts?.length > 0 && h("ul", { class: "notes" }, texts.map((text) => h("li", null, capital(text))));

// One request at a time. Its failure stays until the next try.
export class Action {
  isBusy = false;
  failure = null;
  result = null;

  async run(work) {
    if (this.isBusy) return;
    Object.assign(this, { isBusy: true, failure: null, result: null });
    redraw();
    try {
      this.result = await work();
    } catch (cause) {
      this.failure = cause.message;
    }
    this.isBusy = false;
    redraw();
  }

  // Not `disabled`, which would take the focus away.
  button(label, properties) {
    return h("button", { type: "button", "aria-disabled": String(this.isBusy), ...properties }, label);
  }

  // `work` gets the fields that are filled in, and the value of the button that was pressed.
  form(work, ...children) {
    const onsubmit = (event) => {
      event.preventDefault();
      const entries = [...new FormData(event.target)].map(([name, value]) => [name, value.trim?.() ?? value]);
      this.run(() => work(Object.fromEntries(entries.filter(([, value]) => value !== "")), event.submitter?.value));
    };
    return h("form", { onsubmit, "aria-busy": String(this.isBusy) }, children);
  }

  state(waiting = "Waiting for the server…") {
    return [this.isBusy && h("p", { class: "waiting", role: "status" }, waiting), failure(this.failure)];
  }
}

function labelled(label, control, hint) {
  return h("label", { class: "field" }, h("span", null, label), control, hint && h("small", null, hint));
}

export const input = (label, name, { hint, ...properties } = {}) =>
  labelled(label, h("input", { name, autocomplete: "off", ...properties }), hint);

// `options` are pairs of a value and its text.
export function select(label, name, options, { hint, chosen, ...properties } = {}) {
  const option = ([value, text]) => h("option", { key: value, value, selected: value === chosen }, text ?? value);
  return labelled(label, h("select", { name, ...properties }, options.map(option)), hint);
}

export const checkbox = (label, name, properties) => h("label", { class: "tick" }, h("input", { type: "checkbox", name, ...properties }), h("span", null, label));
export const fields = (...children) => h("div", { class: "fields" }, children);
export const buttons = (...children) => h("div", { class: "buttons" }, children);
export const card = (title, ...children) => h("section", { class: "card" }, title && h("h3", null, title), children);
export const more = (title, ...children) => h("details", null, h("summary", null, title), children);

// On a narrow screen each row becomes a block, and each cell shows its heading.
export function table(headings, rows) {
  const row = ([key, ...cells]) => h("tr", { key }, cells.map((cell, nth) => h("td", { "data-heading": headings[nth] }, h("div", null, cell))));
  return h("table", null, h("thead", null, h("tr", null, headings.map((text) => h("th", { scope: "col" }, text)))), h("tbody", null, rows.map(row)));
}
