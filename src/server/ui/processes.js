// A form for any of the instance's processes and workflows, made from its parameters.

import { h, place, redraw, remember } from "./dom.js";
import { Action, buttons, card, failure, fields, input, notes, select, success } from "./forms.js";
import { follower, saveResult } from "./jobs.js";
import { ask, askWithNotes, refresh, startJob } from "./server.js";
import { capital, nameOf } from "./words.js";

// The Export view has these.
const EXPORTS = ["aggregate_to_chap_csv", "aggregate_to_dhis2_json", "send_to_dhis2"];
const LONGEST_SHOWN = 2000;

function field({ name, description, schema, optional, default: usual }, overview) {
  const label = capital(name.replace(/_id$/, "").replaceAll("_", " ")) + (optional ? "" : " *");
  const choice = (options) => select(label, name, optional ? [["", "Default"], ...options] : options, { hint: description, required: !optional });
  if (/^(?!output_).*(dataset|collection)_id$/.test(name)) return choice(overview.datasets.filter((it) => it.extent).map((it) => [it.dataset_id, nameOf(it)]));
  if (name === "geometries") return choice(overview.districts.map((set) => [set]));
  if (schema.type === "boolean") return choice([["true", "Yes"], ["false", "No"]]);
  const isList = schema.type === "array";
  const hint = [description, isList && "Separate them with commas"].filter(Boolean).join(". ");
  return input(label, name, { required: !optional, hint, placeholder: isList ? usual?.join(", ") : usual });
}

// The server reads numbers and flags from text, and a list from JSON.
function typed(text, { schema }) {
  if (schema.type === "array" && !text.startsWith("[")) return text.split(",").map((item) => item.trim());
  return !schema.type && /^[[{]/.test(text) ? JSON.parse(text) : text;
}

function shown(result, stem) {
  const made = result?.dataset?.dataset_id ?? (result?.status === "completed" && result.dataset_id);
  if (made) return h("p", null, "Made the dataset ", h("a", { href: `#/datasets/${made}` }, made), ".");
  const text = typeof result === "string" ? result : JSON.stringify(result, null, 2);
  return [
    h("pre", { tabindex: 0 }, text.slice(0, LONGEST_SHOWN), text.length > LONGEST_SHOWN && "…"),
    h("button", { type: "button", onclick: () => saveResult(result, stem) }, "Download the result"),
  ];
}

export function processesView() {
  const listing = new Action();
  const follow = follower((job) => shown(job.result, job.processID));
  const choices = Object.fromEntries(place().choices);
  let running = new Action();
  let isListed = false;
  const list = () => listing.run(async () => (await ask("processes")).processes.filter((it) => it.categories.includes("instance") && !EXPORTS.includes(it.id)));

  function choose(name, value) {
    choices[name] = value;
    remember(name, value);
    redraw();
  }

  async function run(process, given) {
    const declared = process.parameters.filter(({ name }) => name in given).map((parameter) => [parameter.name, typed(given[parameter.name], parameter)]);
    const body = process.parameters.length > 0 ? Object.fromEntries(declared) : JSON.parse(given.arguments ?? "{}");
    const path = `processes/${process.id}/execution`;
    choose("job", null);
    if (process.jobControlOptions.includes("async-execute")) return choose("job", (await startJob(path, body)).jobID);
    return askWithNotes(path, { method: "POST", body }).finally(refresh);
  }

  function form(processes, overview) {
    const process = processes.find(({ id }) => id === choices.process) ?? processes[0];
    const onchange = (event) => {
      running = new Action();
      choose("job", null);
      choose("process", event.target.value);
    };
    return card(null,
      select("Process", "process", processes.map(({ id, title }) => [id, title]), { chosen: process.id, onchange }),
      h("div", { key: process.id }, running.form(
        (given) => run(process, given),
        process.description !== process.title && h("p", null, process.description),
        fields(process.parameters.length > 0 ? process.parameters.map((parameter) => field(parameter, overview)) : input("Arguments, as JSON", "arguments", { placeholder: "{}" })),
        buttons(running.button("Run", { type: "submit", class: "main" })),
        running.state(),
        running.result && success(shown(running.result.result, process.id), notes(running.result.notes)),
        follow(choices.job, overview))));
  }

  return (overview) => {
    if (!isListed) queueMicrotask(list);
    isListed = true;
    return [
      h("h2", null, "Processes"),
      h("p", null, overview.read_only ? "This instance is read-only, so it runs none from here." : "A process makes a new dataset or a result from those that are here."),
      failure(listing.failure, buttons(listing.button("Try again", { onclick: list }))),
      listing.result?.length > 0 && !overview.read_only && form(listing.result, overview),
    ];
  };
}
