// Whatever comes from the server enters the page as text, never as markup.
const [problem, note, dataset, period, slider, map] =
  ["problem", "note", "dataset", "period", "slider", "map"].map((id) => document.getElementById(id));
const REFRESH_MILLISECONDS = 2000;
const JOBS_SHOWN = 50;
let periods = [];
let newestMap = 0;

async function ask(path, options) {
  // A page that was opened with a password in its address may not fetch relative to that address.
  const response = await fetch(new URL(path, location.origin + location.pathname), options);
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

const items = async (path) => (await (await ask(path)).json()).items;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.map((child) => child ?? ""));
  return made;
}

// A table that has not changed is left alone, so that it keeps its focus and selection.
const shown = new Map();
function fill(id, records, cells) {
  const text = JSON.stringify(records);
  if (shown.get(id) === text) return false;
  shown.set(id, text);
  const row = (record) => element("tr", {}, ...cells(record).map((cell) => element("td", {}, cell)));
  document.getElementById(id).replaceChildren(...records.map(row));
  return true;
}

async function drawMap() {
  const mine = ++newestMap;
  let picture;
  let failure = "";
  try {
    picture = await (await ask(`datasets/${dataset.value}/map.png?period=${encodeURIComponent(period.value)}`)).blob();
  } catch (error) {
    failure = error.message;
  }
  if (mine !== newestMap) return;
  note.textContent = failure;
  map.hidden = !picture;
  if (!picture) return;
  URL.revokeObjectURL(map.src);
  Object.assign(map, { src: URL.createObjectURL(picture), alt: `${dataset.value}, ${period.value}` });
}

async function chooseDataset() {
  periods = await items(`datasets/${dataset.value}/periods`);
  if (!periods.includes(period.value)) period.value = periods.at(-1);
  slider.max = periods.length - 1;
  slider.value = periods.indexOf(period.value);
  await drawMap();
}

async function showDatasets() {
  const all = await items("datasets");
  const isChanged = fill("datasets", all, (record) => {
    const { spatial, temporal } = record.extent;
    const variable = record.units ? `${record.variable} [${record.units}]` : record.variable;
    const edges = [spatial.xmin, spatial.ymin, spatial.xmax, spatial.ymax].map((edge) => +edge.toFixed(3));
    const state = record.publication.status + (record.stale ? ", its source has changed" : "");
    return [record.dataset_name, record.dataset_id, variable, record.period_type, temporal.start, temporal.end,
      record.periods, edges.join(", "), state];
  });
  if (!isChanged) return;
  const published = all.filter((record) => record.publication.status === "published");
  const chosen = dataset.value;
  dataset.replaceChildren(...published.map(({ dataset_id: id, dataset_name: name }) =>
    element("option", { value: id, selected: id === chosen }, name)));
  document.getElementById("viewer").hidden = published.length === 0;
  if (published.length > 0) await chooseDataset();
}

async function showJobs() {
  fill("jobs", (await items("internal/jobs")).slice(0, JOBS_SHOWN), (job) => {
    const path = `internal/jobs/${job.jobID}`;
    const onclick = () => ask(path, { method: "DELETE" }).then(showJobs).catch(report);
    return [
      element("a", { href: path }, job.createdAt.replace("T", " ").replace("Z", "")),
      job.processID, job.datasetID, job.status,
      job.progress.percent === null ? "" : element("progress", { max: 100, value: job.progress.percent }),
      job.error?.message ?? job.progress.message,
      job.finishedAt ? "" : element("button", { onclick, disabled: job.cancelRequested }, "Cancel"),
    ];
  });
}

function report(error) {
  problem.textContent = error.message;
}

async function refresh() {
  await Promise.all([showDatasets(), showJobs()]).then(() => { problem.textContent = ""; }, report);
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

dataset.onchange = () => chooseDataset().catch(report);
slider.oninput = () => { period.value = periods[slider.value]; };
slider.onchange = drawMap;
period.onchange = () => {
  if (periods.includes(period.value)) slider.value = periods.indexOf(period.value);
  drawMap();
};
document.getElementById("choice").onsubmit = (event) => event.preventDefault();
ask("./").then((response) => response.json()).then(({ title }) => {
  document.title = document.getElementById("title").textContent = title;
}, report);
refresh();
