// Values by district and period: as a file, or sent to DHIS2.

import { h, place, redraw, remember } from "./dom.js";
import { Action, buttons, card, empty, fields, input, more, notes, select, success } from "./forms.js";
import { follower, saveResult } from "./jobs.js";
import { askWithNotes, startJob } from "./server.js";
import { isPublished, nameOf } from "./words.js";

const TARGETS = [["aggregate_to_chap_csv", "A CSV table (Chap, Excel)"], ["aggregate_to_dhis2_json", "A JSON file for DHIS2"], ["send_to_dhis2", "Straight to DHIS2"]];
const PERIODS = [["", "As in the dataset"], ["day", "Day"], ["week", "Week"], ["month", "Month"], ["quarter", "Quarter"], ["year", "Year"]];
const METHODS = [["mean", "Mean"], ["sum", "Sum"], ["min", "Minimum"], ["max", "Maximum"]];

const fileButton = (result, stem) => h("button", { type: "button", class: "main", onclick: () => saveResult(result, stem) }, "Download the file");

export function exportView() {
  const exporting = new Action();
  const follow = follower((job) => (job.outcome ? h("p", null, job.outcome) : fileButton(job.result, job.subject)));
  const choices = Object.fromEntries(place().choices);

  function choose(name, value) {
    choices[name] = value;
    remember(name, value);
    redraw();
  }

  async function start({ target, start: first, end, ...request }, pressed, overview) {
    if (first || end) request.temporal_extent = [first ?? null, end ?? null];
    if (target === "send_to_dhis2") request.dry_run = pressed !== "send";
    choose("job", null);
    // A read-only server keeps no jobs, and runs graphs.
    if (overview.read_only) {
      const graph = { values: { process_id: target, arguments: request }, file: { process_id: "save_result", arguments: { data: { from_node: "values" }, format: "JSON" }, result: true } };
      return { ...await askWithNotes("result", { method: "POST", body: { process: { process_graph: graph } } }), stem: request.dataset_id };
    }
    return choose("job", (await startJob(`processes/${target}/execution`, request)).jobID);
  }

  function form(datasets, overview) {
    const targets = TARGETS.slice(0, overview.dhis2.length > 0 && !overview.read_only ? 3 : 2);
    const target = targets.find(([id]) => id === choices.target)?.[0] ?? targets[0][0];
    const named = datasets.map((dataset) => [dataset.dataset_id, nameOf(dataset)]);
    const isSent = target === "send_to_dhis2";
    return exporting.form(
      (request, pressed) => start(request, pressed, overview),
      fields(
        select("Dataset", "dataset_id", named, { chosen: choices.dataset, onchange: (event) => choose("dataset", event.target.value) }),
        select("Districts", "geometries", overview.districts.map((name) => [name])),
        select("One value for each", "period_type", PERIODS)),
      fields(
        input("From", "start", { placeholder: "2024-01", hint: "Empty for the first period" }),
        input("To", "end", { placeholder: "2024-12", hint: "Empty for the last" }),
        select("Over each district", "method", METHODS)),
      fields(
        select("Result", "target", targets, { chosen: target, onchange: (event) => choose("target", event.target.value) }),
        target !== "aggregate_to_chap_csv" && [
          input("Data element", "data_element_id", { required: true, hint: "Its id in DHIS2, such as BXgDHhPdFVU" }),
          input("Category option combo", "category_option_combo", { hint: "Empty for the default" })],
        isSent && overview.dhis2.length > 1 && select("DHIS2 server", "connection", overview.dhis2.map((id) => [id]))),
      more("More options", fields(
        select("Over each period", "temporal_method", [["", "Amounts add up, states average"], ...METHODS]),
        select("Weigh by population", "population_dataset_id", [["", "No, by area"], ...named]),
        select("Weeks start on", "week_start", [["", "Monday, or as in the dataset"], ["sunday", "Sunday"]]),
        input("Share of a period that must have data", "min_coverage", { placeholder: "1", inputmode: "decimal" }),
        input("Share of a district that must have data", "min_district_coverage", { placeholder: "0.5, and 0.99 for sums", inputmode: "decimal" }))),
      buttons(
        exporting.button(isSent ? "Dry run" : "Export", { type: "submit", class: "main" }),
        isSent && exporting.button("Send to DHIS2", { type: "submit", value: "send" })),
      isSent && h("small", null, "A dry run shows what DHIS2 would import, and stores nothing."),
      exporting.state(),
      exporting.result && success(fileButton(exporting.result.result, exporting.result.stem), notes(exporting.result.notes)),
      follow(choices.job, overview));
  }

  return (overview) => {
    const datasets = overview.datasets.filter((dataset) => isPublished(dataset) && dataset.period_type !== "climatology");
    const lack = datasets.length === 0 ? empty("There is nothing to export yet. First ", h("a", { href: "#/datasets" }, "fetch a dataset"), ".")
      : overview.districts.length === 0 && empty("An export needs districts. First ", h("a", { href: "#/districts" }, "add a set of them"), ".");
    return [h("h2", null, "Export by district"), card(null, lack || form(datasets, overview))];
  };
}
