// What the reader has asked for: the search, the order, the event and the map. The page's address holds all of it.
const search = find("#search");
let addressTimer;

function writeAddress() {
  const parts = new URLSearchParams();
  if (search.value) parts.set("search", search.value);
  if (state.sort) parts.set(state.sort.sign > 0 ? "ascending" : "descending", head.columns[state.sort.column].name);
  if (state.chosen) parts.set("event", state.chosen.key);
  if (camera.middle) parts.set("map", [...camera.middle, camera.zoom].map((number) => +number.toFixed(4)).join("_"));
  history.replaceState(null, "", `#${parts}`);
}

// Browsers limit how often the address may change, so a run of changes is written at its start and its end.
function remember() {
  if (!addressTimer) writeAddress();
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => {
    addressTimer = undefined;
    writeAddress();
  }, 150);
}

function recall() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const name = parts.get("ascending") ?? parts.get("descending");
  const column = head.columns.findIndex((own) => own.name === name);
  state.sort = column < 0 ? undefined : { column, sign: parts.has("ascending") ? 1 : -1 };
  search.value = parts.get("search") ?? "";
  const [latitude, longitude, zoom] = (parts.get("map") ?? "").split("_").map(Number);
  const isMoved = [latitude, longitude, zoom].every(Number.isFinite);
  camera.middle = isMoved ? [clamp(latitude, -90, 90), near(longitude % 360, 0)] : undefined;
  camera.zoom = isMoved ? clamp(zoom, 1, MOST_ZOOM) : 1;
  state.chosen = events.find((event) => event.key === parts.get("event")) ?? events.find((event) => event.detail) ?? events[0];
  refresh();
  panel.hidden = !state.chosen;
  if (!state.chosen) return;
  if (parts.has("event")) scrollToRow(state.chosen);
  drawEvent();
}

// A search that cannot be understood is explained, and the last one that could stays in force.
function refresh() {
  let mistake;
  try {
    state.shown = sorted(matching(search.value), state.sort);
    state.query = search.value;
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    state.shown = sorted(state.shown, state.sort);
    mistake = error.message;
  }
  const all = `${events.length.toLocaleString("en")} event${events.length === 1 ? "" : "s"}`;
  search.ariaInvalid = Boolean(mistake);
  find("#summary").textContent = mistake ?? (state.query.trim() ? `${state.shown.length.toLocaleString("en")} of ${all}` : all);
  drawTable();
  drawMap();
}

function sortBy(sort) {
  state.sort = sort;
  refresh();
  remember();
}

// On a phone, the panel is shown only if it `opens`.
function choose(event, { opens }) {
  state.chosen = event;
  if (opens) panel.classList.add("open");
  scrollToRow(event);
  bringIntoView(event);
  drawMap();
  drawEvent();
  remember();
}

function setUpHeader() {
  document.title = find("#title").textContent = head.title;
  const example = head.columns.find((_, nth) => nth >= LEADING_COLUMNS && typeof events[0]?.cells[nth] === "number") ?? head.columns[1];
  search.placeholder = `Search, or filter as in ${example.name} > 10`;
  search.addEventListener("input", () => {
    refresh();
    remember();
  });
  find("#failures").hidden = head.failed === 0;
  find("#failures summary").textContent = `${head.failed} failed`;
  find("#failures ul").append(...head.failures.map((failure) => element("li", {}, failure)));
  find("#provenance summary").textContent = `Made by rhain ${head.provenance.version}`;
  find("#provenance pre").textContent = JSON.stringify(head.provenance, null, 2);
}

setUpHeader();
setUpMap();
setUpPanel();
setUpTable();
recall();
addEventListener("hashchange", recall);
new ResizeObserver(() => {
  drawRows();
  drawMap();
  if (state.chosen) drawEvent();
}).observe(find("main"));
