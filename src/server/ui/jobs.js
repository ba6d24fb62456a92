// What has been done and is being done: the server's jobs, and syncs from the command line.

import { h, redraw, save } from "./dom.js";
import { Action, buttons, card, empty, failure, notes, success, table } from "./forms.js";
import { ask, askFile, refresh } from "./server.js";
import { badge, capital, instant, isActive, nameOf, when } from "./words.js";

const PAGE = 30;
// How many jobs that are over the server is asked for. It always sends those under way.
export const depth = { jobs: PAGE };

const STATES = {
  created: ["plain", "Not started"], accepted: ["plain", "Waiting"], retrying: ["plain", "Waiting for the store"], running: ["busy", "Running"],
  successful: ["good", "Done"], failed: ["bad", "Failed"], cancelled: ["plain", "Cancelled"],
};
const TASKS = {
  ingestion: "Fetch", sync: "Sync", removal: "Remove", verification: "Check for damage", graph: "openEO graph", resample: "Resample",
  aggregate_to_chap_csv: "Export as CSV", aggregate_to_dhis2_json: "Export for DHIS2", send_to_dhis2: "Send to DHIS2",
  climate_normal: "Make normals", climate_anomaly: "Compare with normals",
};
const WITHOUT_FILE = ["ingestion", "sync", "removal", "verification", "resample", "send_to_dhis2", "climate_normal", "climate_anomaly"];
const actions = new Map();

// A table is text, and is saved as that.
export function saveResult(result, stem) {
  const isText = typeof result === "string";
  const suffix = !isText ? "json" : /^[^\n]*,/.test(result) ? "csv" : "txt";
  save(new Blob([isText ? result : JSON.stringify(result, null, 2)]), `${stem}.${suffix}`);
}

async function download(job) {
  if (job.processID === "graph") return save(await askFile(`jobs/${job.jobID}/results/${job.file[0]}`), job.file[0]);
  return saveResult((await ask(`internal/jobs/${job.jobID}`)).result, job.subject ?? job.processID);
}

function control(job, overview) {
  if (!actions.has(job.jobID)) actions.set(job.jobID, new Action());
  const action = actions.get(job.jobID);
  const does = (label, work) => action.button(label, { key: label, onclick: () => action.run(work) });
  const cancel = () => ask(`internal/jobs/${job.jobID}`, { method: "DELETE" }).then(refresh);
  return [
    isActive(job) && !overview.read_only && (job.cancelRequested ? "Stopping…" : does("Cancel", cancel)),
    job.status === "successful" && !WITHOUT_FILE.includes(job.processID) && does("Download", () => download(job)),
    failure(action.failure),
  ];
}

function progress(job) {
  const { percent, message } = job.progress;
  return job.status === "running" && [h("progress", { key: percent === null, max: 100, "aria-label": "Progress", ...(percent !== null && { value: percent }) }), message && h("small", null, capital(message))];
}

const outcome = (job) => (isActive(job) ? progress(job) : [capital(job.error?.message ?? job.outcome ?? ""), notes(job.notes)]);

// Of one dataset, or of all. What is under way comes first.
export function activity(overview, only) {
  const ofJob = (job) => ({
    key: job.jobID, id: job.datasetID ?? job.subject, time: job.createdAt, status: job.status, task: job.title ?? TASKS[job.processID] ?? job.processID,
    outcome: outcome(job), control: control(job, overview),
  });
  const ofCommand = (command, nth) => ({
    key: `${command.started} ${nth}`, id: command.dataset_id, time: command.started, status: command.status,
    task: [TASKS[command.action], h("small", null, "From the command line")], outcome: capital(command.message),
  });
  const entries = [...overview.jobs.map(ofJob), ...overview.commands.map(ofCommand)].filter((entry) => !only || entry.id === only);
  entries.sort((a, b) => isActive(b) - isActive(a) || instant(b.time) - instant(a.time));
  const named = (id) => {
    const dataset = overview.datasets.find((entry) => entry.dataset_id === id);
    return dataset ? h("a", { href: `#/datasets/${id}` }, nameOf(dataset)) : id ?? "–";
  };
  const row = (entry) => [entry.key, when(entry.time), entry.task, ...(only ? [] : [named(entry.id)]), badge(...STATES[entry.status]), entry.outcome, entry.control];
  if (entries.length === 0) return empty("Nothing has been done lately.");
  return table(["Started", "Task", ...(only ? [] : ["Dataset"]), "State", "Outcome", ""], entries.slice(0, only ? 8 : undefined).map(row));
}

// Follows one job to its end, and shows what `showResult` makes of its result.
export function follower(showResult) {
  let followed = {};
  function load(mine) {
    mine.isLoading = true;
    ask(`internal/jobs/${mine.id}`).then((job) => { mine.job = job; }, (cause) => { mine.failure = cause.message; }).finally(() => {
      // A job that has only just started may not be listed yet.
      setTimeout(() => { mine.isLoading = false; }, 500);
      redraw();
    });
  }
  return (id, overview) => {
    if (followed.id !== id) followed = { id };
    if (!id) return null;
    const listed = overview.jobs.find((job) => job.jobID === id && isActive(job));
    if (!listed && !followed.isLoading && !followed.failure && (!followed.job || isActive(followed.job))) load(followed);
    const job = listed ?? followed.job;
    if (followed.failure) return failure(followed.failure, buttons(h("button", { type: "button", onclick: () => { followed = {}; redraw(); } }, "Try again")));
    if (!job) return h("p", { class: "waiting" }, "Waiting for the server…");
    if (isActive(job)) return h("div", { class: "message", role: "status" }, badge(...STATES[job.status]), progress(job), control(job, overview));
    return job.status === "successful" ? success(showResult(job), notes(job.notes)) : failure(job.error?.message ?? "It was cancelled.");
  };
}

export function jobsView() {
  const deeper = () => {
    depth.jobs += PAGE;
    refresh();
  };
  return (overview) => [
    h("h2", null, "Activity"),
    card(null, activity(overview), overview.has_more && buttons(h("button", { type: "button", onclick: deeper }, "Show older"))),
  ];
}
