// Keys, names and values enter the page as text, never as markup.
const [head, ...events] = document.getElementById("data").textContent.trim().split("\n").map((line) => JSON.parse(line));
const find = (selector) => document.querySelector(selector);
const [TRACK, CHOSEN, SEA, LAND, GRID] = ["#2a6fb0", "#d9530b", "#eef4f9", "#c9d2c4", "#5a677644"];
const ROWS_AT_ONCE = 500;
const LEADING_COLUMNS = 2;
let chosen = events.find((event) => event.detail) ?? events[0];
let rowsShown = ROWS_AT_ONCE;
let overview;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function text(value) {
  if (typeof value !== "number") return String(value ?? "").replace(/^(\d{4}-\d\d-\d\d)T(\d\d:\d\d):00$/, "$1 $2");
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e8)) return value.toExponential(2);
  return String(size >= 1000 ? Math.round(value) : +value.toPrecision(4));
}

const near = (longitude, middle) => longitude - 360 * Math.round((longitude - middle) / 360);

// A track's longitudes, without jumps, starting near `middle`.
function unwrapped(event, middle) {
  return (event.detail?.track ?? []).map(([latitude, longitude]) => [latitude, (middle = near(longitude, middle))]);
}

function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return { pen, width, height };
}

function boxOf({ corner: [south, west], pixel, columns, levels }) {
  return [south, west, south + (pixel[0] * levels.length) / columns, west + pixel[1] * columns];
}

// Draws sea, land and lines of latitude and longitude around `box`, and gives ways to draw on that.
function chart(canvas, [south, west, north, east]) {
  const { pen, width, height } = surface(canvas);
  const squeeze = Math.max(0.35, Math.cos(((south + north) * Math.PI) / 360));
  const isGlobal = east - west >= 330;
  const down = Math.min(height / (1.1 * (north - south + 1)), isGlobal ? Infinity : width / (1.1 * squeeze * (east - west + 1)));
  const across = isGlobal ? width / 360 : Math.max(down * squeeze, width / 360);
  const [level, middle] = [Math.max(-90, Math.min(90, (south + north) / 2)), (west + east) / 2];
  const at = (latitude, longitude) => [width / 2 + (longitude - middle) * across, height / 2 - (latitude - level) * down];
  const turns = [-720, -360, 0, 360, 720];

  function raster(picture, colour) {
    const [low, left, high, right] = boxOf(picture);
    const rows = picture.levels.length / picture.columns;
    const image = element("canvas", { width: picture.columns, height: rows }).getContext("2d");
    image.fillStyle = colour;
    [...picture.levels].forEach((digit, nth) => {
      image.globalAlpha = digit === "0" ? 0 : colour === LAND ? 1 : 0.12 + 0.07 * digit;
      image.fillRect(nth % picture.columns, rows - 1 - Math.floor(nth / picture.columns), 1, 1);
    });
    pen.imageSmoothingEnabled = false;
    for (const turn of turns) pen.drawImage(image.canvas, ...at(high, left + turn), (right - left) * across, (high - low) * down);
  }

  function track(event, colour, lineWidth) {
    const places = unwrapped(event, middle);
    if (places.length === 0) return;
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth, lineJoin: "round" });
    for (const turn of [-360, 0, 360]) {
      pen.beginPath();
      places.forEach(([latitude, longitude]) => pen.lineTo(...at(latitude, longitude + turn)));
      pen.stroke();
      pen.beginPath();
      pen.arc(...at(places[0][0], places[0][1] + turn), lineWidth + 1.2, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  pen.fillStyle = SEA;
  pen.fillRect(0, at(90, 0)[1], width, 180 * down);
  if (head.land) raster(head.land, LAND);
  const spacing = (scale, room) => [0.1, 0.5, 1, 2, 5, 10, 20, 30].find((degrees) => degrees * scale > room) ?? 60;
  const label = (degrees, [above, below]) => `${+Math.abs(degrees).toFixed(1)}°${degrees > 0 ? above : degrees < 0 ? below : ""}`;
  const rule = (x, y, wide, high, words, textX, textY) => {
    pen.fillStyle = GRID;
    pen.fillRect(x, y, wide, high);
    pen.fillStyle = "#5a6776";
    pen.fillText(words, textX, textY);
  };
  const [rise, run] = [spacing(down, 40), spacing(across, 70)];
  for (let nth = Math.ceil(-90 / rise); nth * rise <= 90; nth++) {
    const y = at(nth * rise, 0)[1];
    if (y > 12 && y < height - 14) rule(0, y, width, 0.5, label(nth * rise, "NS"), 3, y - 3);
  }
  for (let nth = Math.ceil((middle - width / 2 / across) / run); at(0, nth * run)[0] < width; nth++) {
    const x = at(0, nth * run)[0];
    rule(x, 0, 0.5, height, label(near(nth * run, 0), "EW"), x + 3, height - 4);
  }
  return { at, middle, raster, track };
}

// The smallest box around all tracks and footprints, leaving out the widest gap in longitude.
function extent() {
  const boxes = events.filter((event) => event.detail?.footprint).map((event) => boxOf(event.detail.footprint));
  if (boxes.length === 0) return undefined;
  const covered = Array(360).fill(false);
  for (const [, west, , east] of boxes) {
    for (let degree = Math.floor(west); degree < east; degree++) covered[((degree % 360) + 360) % 360] = true;
  }
  let [gap, widest, end] = [0, 0, 180];
  for (let degree = 0; degree < 720; degree++) {
    gap = covered[degree % 360] ? 0 : gap + 1;
    if (gap > widest) [widest, end] = [gap, degree + 1];
  }
  const [west, wide] = widest < 30 ? [-180, 360] : [near(end, 0), 360 - widest];
  const [south, north] = [boxes.reduce((all, box) => Math.min(all, box[0]), 90), boxes.reduce((all, box) => Math.max(all, box[2]), -90)];
  return [south, west, north, west + wide];
}

const everywhere = extent();

function drawMap() {
  find("#map").hidden = !everywhere;
  if (!everywhere) return;
  overview = chart(find("#map"), everywhere);
  if (chosen.detail?.footprint) overview.raster(chosen.detail.footprint, `${CHOSEN}66`);
  for (const event of events) overview.track(event, events.length > 300 ? `${TRACK}77` : TRACK, 1.2);
  overview.track(chosen, CHOSEN, 2.4);
}

function drawSeries(name, hours, values) {
  const present = values.filter((value) => value !== null);
  const [low, high] = [Math.min, Math.max].map((pick) => present.reduce((a, b) => pick(a, b), present[0]));
  const range = present.length === 0 ? "no value" : low === high ? text(low) : `${text(low)} to ${text(high)}`;
  const canvas = element("canvas", {});
  find("#series").append(element("figure", {}, element("figcaption", {}, name, element("span", {}, range)), canvas));
  const { pen, width, height } = surface(canvas);
  const share = (value, from, to) => (to > from ? (value - from) / (to - from) : 0.5);
  Object.assign(pen, { strokeStyle: CHOSEN, fillStyle: CHOSEN, lineWidth: 1.4 });
  values.forEach((value, nth) => {
    if (value === null) return;
    const [x, y] = [4 + (width - 8) * share(hours[nth], 0, hours.at(-1)), height - 4 - (height - 8) * share(value, low, high)];
    if (values[nth - 1] == null) pen.moveTo(x, y); else pen.lineTo(x, y);
    pen.fillRect(x - 1.2, y - 1.2, 2.4, 2.4);
  });
  pen.stroke();
}

function drawEvent() {
  const { detail } = chosen;
  find("#event h2").textContent = chosen.cells[0];
  find("#period").textContent = detail ? `Series: ${text(detail.from)} to ${text(detail.to)}` : "It has no steps.";
  find("#footprint").hidden = !detail?.footprint;
  find("#series").replaceChildren();
  if (detail?.footprint) {
    const close = chart(find("#footprint"), boxOf(detail.footprint));
    close.raster(detail.footprint, CHOSEN);
    close.track(chosen, "#1d2733", 1.6);
  }
  detail?.series.forEach((values, nth) => values.length > 0 && drawSeries(head.columns[nth + LEADING_COLUMNS], detail.hours, values));
}

function drawTable() {
  const row = (event) => {
    const cells = event.cells.map((cell, nth) => element("td", { title: cell ?? "" }, nth === 0 ? String(cell) : text(cell)));
    const onkeydown = ({ key }) => key === "Enter" && choose(event);
    return (event.row = element("tr", { tabIndex: 0, ariaCurrent: event === chosen, onclick: () => choose(event), onkeydown }, ...cells));
  };
  find("tbody").replaceChildren(...events.slice(0, rowsShown).map(row));
  Object.assign(find("#more"), { hidden: rowsShown >= events.length, textContent: `Show more (${events.length - rowsShown} left)` });
}

function choose(event) {
  if (chosen.row) chosen.row.ariaCurrent = false;
  chosen = event;
  if (chosen.row) chosen.row.ariaCurrent = true;
  drawMap();
  drawEvent();
}

// Empty cells stay last in both directions.
function sortBy(column, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const order = (a, b) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
  events.sort((a, b) => order(a.cells[column], b.cells[column]));
  drawTable();
}

document.title = find("#title").textContent = head.title;
find("#summary").textContent = `${events.length} event${events.length === 1 ? "" : "s"}. Click a heading to sort, and a row or a track to see its event. A dot is where a track starts.`;
find("#failures").hidden = head.failed === 0;
find("#failures summary").textContent = `${head.failed} failed`;
find("#failures ul").append(...head.failures.map((failure) => element("li", {}, failure)));
head.columns.forEach((name, column) => {
  const heading = element("th", { onclick: () => sortBy(column, heading) }, element("button", {}, name));
  find("thead tr").append(heading);
});
find("#more").onclick = () => {
  rowsShown += ROWS_AT_ONCE;
  drawTable();
};
find("#map").onclick = ({ offsetX, offsetY }) => {
  const away = ([latitude, longitude]) => {
    const [x, y] = overview.at(latitude, near(longitude, overview.middle));
    return Math.hypot(x - offsetX, y - offsetY);
  };
  const distances = events.map((event) => (event.detail?.track ?? []).reduce((least, place) => Math.min(least, away(place)), Infinity));
  choose(events[distances.reduce((best, distance, nth) => (distance < distances[best] ? nth : best), 0)]);
  chosen.row?.scrollIntoView({ block: "nearest" });
};
drawTable();
find("#map").hidden = find("#event").hidden = !chosen;
if (chosen) {
  choose(chosen);
  addEventListener("resize", () => choose(chosen));
}
