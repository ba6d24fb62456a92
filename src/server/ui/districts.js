// The named sets of districts.

import { h, save } from "./dom.js";
import { Action, buttons, card, checkbox, empty, failure, fields, input, more, notes, select, success, table } from "./forms.js";
import { ask, askFile, askWithNotes, refresh } from "./server.js";
import { counted, when } from "./words.js";

// In base64, this just fits the server's limit for a request.
const LARGEST_FILE = 12e6;

const inBase64 = (file) => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",").at(-1)), onerror: () => reject(reader.error) });
  reader.readAsDataURL(file);
});

export function districtsView() {
  const [listing, changing, uploading, importing] = [new Action(), new Action(), new Action(), new Action()];
  let sets = null;
  let listed;
  const list = () => listing.run(async () => { sets = (await ask("districts")).items; });

  async function add({ name, replace, file, level, ...body }) {
    if (file?.size > LARGEST_FILE) throw new Error("The file is larger than 12 MB. Simplify the boundaries, or zip them as a shapefile.");
    Object.assign(body, file ? { file_name: file.name, content: await inBase64(file) } : { level: Number(level) });
    const added = await askWithNotes(`districts/${encodeURIComponent(name)}`, { method: "PUT", body: { ...body, replace: Boolean(replace) } });
    refresh();
    list();
    return added;
  }

  const form = (action, title, label, ...children) => card(title, action.form(
    add,
    input("Name of the set", "name", { required: true, pattern: "[A-Za-z0-9_\\-]+", hint: "Letters, digits, _ and -" }),
    children,
    checkbox("Replace a set of this name", "replace"),
    buttons(action.button(label, { type: "submit", class: "main" })),
    action.state(),
    action.result && success(`Kept ${counted(action.result.result.districts, "district")} as ${action.result.result.name}.`, notes(action.result.notes))));

  function row(set, overview) {
    const does = (label, work) => changing.button(label, { "aria-label": `${label} ${set.name}`, onclick: () => changing.run(work) });
    const remove = async () => {
      if (confirm(`Remove the districts “${set.name}”?`)) await ask(`districts/${set.name}`, { method: "DELETE" }).then(refresh);
    };
    const download = async () => save(await askFile(`districts/${set.name}`), `${set.name}.geojson`);
    return [set.name, set.name, set.districts ?? "–", failure(set.problem) || set.source, set.updated && when(set.updated),
      buttons(does("Download", download), !overview.read_only && does("Remove", remove))];
  }

  return (overview) => {
    if (listed !== String(overview.districts) && !listing.isBusy) {
      listed = String(overview.districts);
      queueMicrotask(list);
    }
    return [
      h("h2", null, "Districts"),
      h("p", null, "Exports give a value for each district of a set, and maps show their outlines."),
      card(null,
        failure(listing.failure, buttons(listing.button("Try again", { onclick: list }))),
        sets && (sets.length > 0 ? table(["Set", "Districts", "From", "Added", ""], sets.map((set) => row(set, overview))) : empty("There is no set yet.")),
        changing.state()),
      !overview.read_only && h("div", { class: "pair" },
        form(uploading, "Add from a file", "Upload",
          input("File", "file", { type: "file", required: true, accept: ".geojson,.json,.zip,.gpkg", hint: "GeoJSON, a GeoPackage, or a shapefile in a zip" }),
          input("Column of ids", "id_property", { hint: "For DHIS2, the one with its ids. Leave it empty to be shown the columns" }),
          more("More options", fields(input("Layer", "layer"), input("Coordinate system", "crs", { placeholder: "EPSG:32736" })))),
        overview.dhis2.length > 0
          ? form(importing, "Add from DHIS2", "Fetch from DHIS2", fields(
            input("Level", "level", { type: "number", min: 1, required: true, hint: "The country is 1" }),
            select("Server", "connection", overview.dhis2.map((id) => [id]))))
          : card("Add from DHIS2", empty("No DHIS2 server is set up. That takes dhis2_connections in the instance's config."))),
    ];
  };
}
