// The table. It scrolls through all events, and only the rows near the screen exist.
const SPARE_ROWS = 30;
const list = find("#list");
const rowsDrawn = new Map();
let rowPixels = 28;

function rowOf(event, place) {
  const cells = textsOf(event).map((words, nth) => element("td", { title: nth === 0 ? words : (event.cells[nth] ?? "") }, words));
  const row = element("tr", { ariaRowIndex: place + 2 }, ...cells);
  row.addEventListener("click", () => choose(event, { opens: true }));
  return row;
}

// Rows that stay are left as they are, so that they keep the focus and any selected text.
function drawRows() {
  const body = find("tbody");
  const count = state.shown.length;
  const top = Math.min(Math.floor(list.scrollTop / rowPixels), count);
  const first = Math.max(0, top - SPARE_ROWS);
  const end = Math.min(count, top + Math.ceil(list.clientHeight / rowPixels) + SPARE_ROWS);
  // Its height does not depend on the rows that exist, so that changing them cannot move the scroll bar.
  Object.assign(find("#rows").style, { height: `${find("thead").offsetHeight + count * rowPixels}px`, paddingTop: `${first * rowPixels}px` });
  for (const [place, row] of rowsDrawn) {
    if (place >= first && place < end) continue;
    if (row === document.activeElement) list.focus({ preventScroll: true });
    row.remove();
    rowsDrawn.delete(place);
  }
  for (let place = end - 1; place >= first; place--) {
    if (!rowsDrawn.has(place)) rowsDrawn.set(place, body.insertBefore(rowOf(state.shown[place], place), rowsDrawn.get(place + 1) ?? null));
  }
  // Tab stops at one row only.
  const chosen = state.shown.indexOf(state.chosen);
  const stop = rowsDrawn.has(chosen) ? chosen : top;
  for (const [place, row] of rowsDrawn) Object.assign(row, { ariaCurrent: place === chosen, tabIndex: place === stop ? 0 : -1 });
}

// After the events or their order have changed.
function drawTable() {
  find("tbody").replaceChildren();
  rowsDrawn.clear();
  list.scrollTop = 0;
  find("table").ariaRowCount = state.shown.length + 1;
  [...find("thead tr").children].forEach((heading, column) => {
    heading.ariaSort = state.sort?.column !== column ? null : state.sort.sign > 0 ? "ascending" : "descending";
  });
  drawRows();
  rowPixels = rowsDrawn.get(0)?.getBoundingClientRect().height || rowPixels;
  drawRows();
}

function scrollToRow(event) {
  const place = state.shown.indexOf(event);
  if (place >= 0) {
    const room = list.clientHeight - find("thead").offsetHeight;
    list.scrollTop = clamp(list.scrollTop, (place + 1) * rowPixels - room, place * rowPixels);
  }
  drawRows();
}

function onKeyInTable(press) {
  const row = press.target.closest("tbody tr");
  if (!isPlain(press) || !(row || press.target === list) || state.shown.length === 0) return;
  const here = row ? row.ariaRowIndex - 2 : Math.floor(list.scrollTop / rowPixels);
  const page = Math.max(1, Math.floor(list.clientHeight / rowPixels) - 2);
  const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity, Enter: 0, " ": 0 };
  if (!Object.hasOwn(moves, press.key)) return;
  press.preventDefault();
  const place = clamp(here + moves[press.key], 0, state.shown.length - 1);
  choose(state.shown[place], { opens: moves[press.key] === 0 });
  rowsDrawn.get(place).focus({ preventScroll: true });
}

function headingOf({ name, units }, column) {
  // A long name may break after each `_`.
  const parts = name.split(/(?<=_)/).flatMap((part) => [part, element("wbr", {})]);
  const button = element("button", {}, element("span", {}, ...parts), element("small", {}, units ?? ""));
  button.addEventListener("click", () => sortBy({ column, sign: state.sort?.column === column ? -state.sort.sign : 1 }));
  const heading = element("th", { scope: "col" }, button);
  // Columns keep their widths, whichever rows are drawn.
  const longest = events.reduce((most, event) => Math.max(most, textsOf(event)[column].length), 0);
  heading.style.width = `calc(${longest}ch + 1rem)`;
  return heading;
}

function setUpTable() {
  find("thead tr").append(...head.columns.map(headingOf));
  list.addEventListener("scroll", drawRows);
  list.addEventListener("keydown", onKeyInTable);
}
