// One dataset: its state, its map, and all that can be done to it.

import { h, save } from "./dom.js";
import { Action, buttons, card, checkbox, empty, failure, fields, input, more, success } from "./forms.js";
import { activity } from "./jobs.js";
import { mapView } from "./map.js";
import { ask, askFile, refresh, startJob } from "./server.js";
import { badges, capital, counted, isPublished, nameOf, periodExample, periodName, span, when } from "./words.js";

const MOST_GAPS = 12;

function gaps({ gaps: all }) {
  const rest = all.length - MOST_GAPS;
  return [all.slice(0, MOST_GAPS).map((gap, nth) => [nth > 0 && ", ", span(gap)]), rest > 0 && `, and ${counted(rest, "more gap")}`];
}

function facts(dataset, overview) {
  const schedule = overview.schedules.find((entry) => entry.dataset_id === dataset.dataset_id);
  const hasPeriods = dataset.extent && dataset.period_type !== "climatology";
  const rows = [
    ["Covers", hasPeriods && [span(dataset.extent.temporal), ` (${counted(dataset.periods, periodName(dataset))})`]],
    ["Missing", dataset.gaps?.length > 0 && gaps(dataset)],
    ["Last updated", dataset.last_updated && when(dataset.last_updated)],
    ["Next sync", schedule?.next_check && when(schedule.next_check)],
    ["Variable", dataset.variable && `${dataset.variable}${dataset.units ? ` in ${dataset.units}` : ""}, ${dataset.period_type}`],
    ["Source", dataset.source ?? (dataset.derived_by && `${dataset.source_dataset_id}, through ${dataset.derived_by}`)],
  ];
  return h("dl", null, rows.map(([name, value]) => value && h("div", { key: name }, h("dt", null, name), h("dd", null, value))));
}

export function datasetView(id) {
  const [fetching, syncing, keeping, removing] = [new Action(), new Action(), new Action(), new Action()];
  const map = mapView(id);

  function fetchForm(dataset) {
    const isForecast = dataset.temporal_direction === "future";
    const work = ({ start, end, overwrite, accept }) => {
      if (overwrite && !confirm("Periods outside this range will be lost. Replace the stored ones?")) return null;
      return startJob("ingestions", { dataset_id: id, start, end, overwrite: Boolean(overwrite), accept_changes: Boolean(accept) });
    };
    const hint = isForecast ? "Empty for today" : dataset.begins ? `The source begins at ${dataset.begins}` : "A period, month or year";
    return card("Fetch periods", fetching.form(
      work,
      fields(
        input("From", "start", { required: !isForecast, placeholder: periodExample(dataset), hint }),
        input("To", "end", { placeholder: periodExample(dataset), hint: "Empty for the newest" })),
      dataset.extent && more("More options",
        checkbox("Replace all stored periods with this range", "overwrite"),
        checkbox("Go on though the template or its scripts have changed", "accept")),
      buttons(fetching.button("Fetch", { type: "submit", class: !dataset.extent && "main" })),
      fetching.state()));
  }

  function syncForm(dataset) {
    const work = ({ end, accept }, pressed) => (pressed === "plan"
      ? ask(`sync/${id}/plan${end ? `?end=${encodeURIComponent(end)}` : ""}`)
      : startJob(`sync/${id}`, { end, accept_changes: Boolean(accept) }));
    const plan = syncing.result?.action && syncing.result;
    const isFetched = dataset.origin === "source";
    return card("Keep it current", syncing.form(
      work,
      h("p", null, isFetched ? "A sync fetches new periods, and fills gaps where the source can." : "A sync makes it again if its sources have changed."),
      isFetched && more("More options",
        input("Only up to", "end", { placeholder: periodExample(dataset) }),
        checkbox("Go on though the template or its scripts have changed", "accept")),
      buttons(syncing.button("Sync now", { type: "submit", class: "main" }), syncing.button("Preview", { type: "submit", value: "plan" })),
      syncing.state(),
      plan && success(plan.message, plan.delta_start && [" New: ", span({ start: plan.delta_start, end: plan.delta_end }), ". "], plan.overdue)));
  }

  const makeForm = (dataset) => card("Make it", h("p", null, `The process ${dataset.produced_by} makes it from a dataset that must be fetched first.`),
    buttons(fetching.button("Make", { class: "main", onclick: () => fetching.run(() => startJob("ingestions", { dataset_id: id })) })), fetching.state());

  function upkeep(dataset, overview) {
    const does = (label, work) => keeping.button(label, { onclick: () => keeping.run(work) });
    const publish = () => ask(`datasets/${id}/publication`, { method: "PUT", body: { publish: !isPublished(dataset) } }).then(refresh);
    const remove = ({ confirmation }) => {
      if (confirmation !== id) throw new Error(`Nothing was removed. To confirm, type ${id}`);
      return startJob(`datasets/${id}`, undefined, "DELETE");
    };
    return card("Manage",
      buttons(
        isPublished(dataset) && does("Download NetCDF", async () => save(await askFile(`datasets/${id}/download`), `${id}.nc`)),
        isPublished(dataset) && dataset.period_type !== "climatology" && h("a", { class: "button", href: `#/export?dataset=${id}` }, "Export by district"),
        !overview.read_only && [dataset.extent && does(isPublished(dataset) ? "Unpublish" : "Publish", publish), does("Check for damage", () => startJob(`datasets/${id}/verify`))]),
      keeping.state(),
      !overview.read_only && more("Remove its data", removing.form(
        remove,
        input(`This cannot be undone. To confirm, type ${id}`, "confirmation", { required: true }),
        buttons(removing.button("Remove for good", { type: "submit", class: "danger" })),
        removing.state())));
  }

  function forms(dataset) {
    if (dataset.problem) return [];
    if (dataset.origin === "unported") return [card(null, h("p", null, "Its plugin is still in Python, so it cannot be fetched. ", h("a", { href: "#/setup" }, "Setup"), " says what is left to port."))];
    const byProcess = card(null, h("p", null, "A process makes this dataset. Run it under ", h("a", { href: `#/processes?process=${dataset.produced_by ?? ""}` }, "Processes"), "."));
    return [
      dataset.extent && !dataset.is_static && syncForm(dataset),
      dataset.origin === "source" ? fetchForm(dataset) : !dataset.extent && (dataset.origin === "maker" ? makeForm(dataset) : byProcess),
    ];
  }

  return (overview) => {
    const back = h("p", { class: "back" }, h("a", { href: "#/datasets" }, "← All datasets"));
    const dataset = overview.datasets.find((entry) => entry.dataset_id === id);
    if (!dataset) return [back, card(null, empty(`There is no dataset ${id}.`))];
    const attempt = dataset.last_attempt;
    return [
      back,
      h("div", { class: "heading" }, h("h2", null, nameOf(dataset)), h("div", null, badges(dataset, overview))),
      dataset.description && h("p", null, dataset.description),
      failure(dataset.problem ?? dataset.damage),
      attempt?.status === "failed" && attempt.action !== "verification" && failure(capital(attempt.message), h("small", null, "That was ", when(attempt.started), ".")),
      !dataset.problem && card(null, facts(dataset, overview)),
      h("div", { class: dataset.extent ? "beside" : "stack" },
        dataset.extent && card("Map", isPublished(dataset) ? map(dataset, overview) : empty("The server shows no values of a dataset that is not published.")),
        h("div", null, !overview.read_only && forms(dataset), (dataset.extent || dataset.problem) && upkeep(dataset, overview))),
      card("Recent activity", activity(overview, id)),
    ];
  };
}
