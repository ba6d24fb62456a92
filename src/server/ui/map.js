// A dataset's map. The server sends values and lines, so that the page can tell each cell's value.

import { h, place, redraw, remember } from "./dom.js";
import { buttons, failure, fields, input, select } from "./forms.js";
import { ask } from "./server.js";
import { capital, figure } from "./words.js";

const STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamped = (value, most) => Math.max(0, Math.min(most, value));

// The answer to the newest request for something. An answer that comes late is dropped.
class Latest {
  value = null;
  failure = null;
  isWaiting = false;

  // `version` tells when the same path must be asked for again.
  want(path, version) {
    const wish = path && `${path} ${version}`;
    if (wish === this.wish) return;
    const mine = Symbol();
    Object.assign(this, { wish, mine, failure: null, isWaiting: Boolean(path), value: path ? this.value : null });
    const settle = (value, why) => {
      if (this.mine !== mine) return;
      Object.assign(this, { value, failure: why, isWaiting: false });
      redraw();
    };
    if (path) ask(path, { seconds: 60 }).then((value) => settle(value, null), (cause) => settle(null, cause.message));
  }

  retry() {
    this.wish = undefined;
    redraw();
  }
}

const decoded = (text) => new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);

function paint(canvas, frame, values) {
  const [low, high] = frame.range;
  const image = new ImageData(frame.x.length, frame.y.length);
  const last = frame.colours.length - 1;
  values.forEach((value, nth) => {
    if (!Number.isNaN(value)) image.data.set([...frame.colours[clamped(Math.round((value - low) / (high - low) * last), last)], 255], 4 * nth);
  });
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// Width over height, on the ground.
function shape({ bounds: [west, south, east, north], in_degrees: inDegrees }) {
  const shrink = inDegrees ? Math.cos((south + north) / 2 * Math.PI / 180) : 1;
  return (east - west) * shrink / (north - south) || 1;
}

function position(frame, [column, row]) {
  const [x, y] = [frame.x[column], frame.y[row]];
  if (!frame.in_degrees) return `x ${Math.round(x)}, y ${Math.round(y)}`;
  const east = x > 180 ? x - 360 : x;
  return `${figure(Math.abs(y), 6)}°${y < 0 ? "S" : "N"}, ${figure(Math.abs(east), 6)}°${east < 0 ? "W" : "E"}`;
}

function key(frame) {
  const [low, high] = frame.range;
  const colours = frame.colours.map((colour) => `rgb(${colour})`);
  return h("div", { class: "key" },
    h("div", { class: "ramp", style: { background: `linear-gradient(to right, ${colours})` } }),
    h("div", { class: "ticks" }, [`≤ ${figure(low, 3)}`, figure((low + high) / 2, 3), `≥ ${figure(high, 3)} ${frame.units ?? ""}`].map((text) => h("span", null, text))));
}

export function mapView(id) {
  const [frames, cells, outlines] = [new Latest(), new Latest(), new Latest()];
  const choices = Object.fromEntries(place().choices);
  let cursor = null;
  let district = null;
  let painted = {};

  function choose(name, value) {
    choices[name] = value;
    remember(name, value);
    redraw();
  }

  function point(event, frame) {
    const box = event.currentTarget.getBoundingClientRect();
    const along = (share, count) => clamped(Math.floor(share * count), count - 1);
    cursor = [along((event.clientX - box.left) / box.width, frame.x.length), along((event.clientY - box.top) / box.height, frame.y.length)];
    district = event.target.dataset.name;
    redraw();
  }

  function step(event, frame) {
    if (!STEPS[event.key] || event.altKey || event.metaKey) return;
    event.preventDefault();
    const sizes = [frame.x.length, frame.y.length];
    cursor = sizes.map((size, axis) => (cursor ? clamped(cursor[axis] + STEPS[event.key][axis], size - 1) : size >> 1));
    district = null;
    redraw();
  }

  function picture(frame, shown) {
    shown.numbers ??= decoded(shown.values);
    const [width, height] = [1000 / frame.x.length, 1000 / frame.y.length];
    const value = cursor && shown.numbers[cursor[1] * frame.x.length + cursor[0]];
    const reading = Number.isNaN(value) ? "No value" : cursor && `${figure(value)} ${frame.units ?? ""}`;
    const drawn = (canvas) => {
      if (painted.canvas !== canvas || painted.shown !== shown || painted.frame !== frame) paint(canvas, frame, shown.numbers);
      painted = { canvas, shown, frame };
    };
    const onpointer = (event) => point(event, frame);
    return h("figure", { class: cells.isWaiting && "outdated" },
      h("div", {
        class: "map", style: { "--shape": shape(frame) }, tabindex: 0, role: "application", "aria-label": `Map of ${shown.period}. The arrow keys move between cells`,
        onpointermove: onpointer, onpointerdown: onpointer, onkeydown: (event) => step(event, frame),
      },
      h("canvas", { drawn }),
      h("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": "true" },
        h("path", { class: "shore", d: frame.shores }),
        h("path", { class: "border", d: frame.borders }),
        !outlines.isWaiting && outlines.value?.map(({ name, path }) => h("path", { class: "district", d: path, "data-name": name })),
        cursor && h("rect", { x: cursor[0] * width, y: cursor[1] * height, width, height }))),
      key(frame),
      h("figcaption", { "aria-live": "polite" },
        h("strong", null, frame.periods.length > 1 || !frame.layers ? `${shown.period}: ` : ""),
        cursor ? [h("strong", null, reading), ` at ${position(frame, cursor)}`, district && `, in ${district}`] : "Point at a cell, or use the arrow keys, for its value."),
      h("small", null, "Hatched cells have no value. Shores and dashed borders are Natural Earth's, and not official.",
        frame.stride > 1 && ` One cell of each ${frame.stride} by ${frame.stride} is shown.`));
  }

  function controls(frame, period, set, overview) {
    const nth = frame.periods.indexOf(period);
    const go = (to) => choose("period", frame.periods[clamped(to, frame.periods.length - 1)]);
    const typed = (event) => {
      event.preventDefault();
      choose("period", new FormData(event.currentTarget).get("period").trim());
    };
    const onchange = (event) => choose(event.target.name, event.target.value);
    return [
      fields(
        frame.periods.length > 1 && h("form", { onsubmit: typed, onchange: typed }, input("Period", "period", { value: choices.period ?? "", placeholder: `Newest: ${frame.periods.at(-1)}` })),
        frame.layers && select(frame.layers.name === "dayofyear" ? "Day of the year" : capital(frame.layers.name), "layer", frame.layers.labels.map((label, at) => [String(at), label]), { chosen: choices.layer, onchange }),
        overview.districts.length > 0 && select("Districts", "districts", [["-", "None"], ...overview.districts.map((name) => [name])], { chosen: set, onchange })),
      frame.periods.length > 1 && h("div", { class: "slider" },
        h("button", { type: "button", "aria-label": "Earlier", onclick: () => go(nth - 1) }, "‹"),
        h("input", { type: "range", min: 0, max: frame.periods.length - 1, value: nth, "aria-label": "Choose a period", "aria-valuetext": period, oninput: (event) => go(Number(event.target.value)) }),
        h("button", { type: "button", "aria-label": "Later", onclick: () => go(nth + 1) }, "›")),
    ];
  }

  return (dataset, overview) => {
    const version = `${dataset.last_updated} ${dataset.periods}`;
    frames.want(`datasets/${id}/map`, version);
    const frame = frames.value;
    const period = choices.period || frame?.periods.at(-1);
    const set = choices.districts ?? overview.districts[0];
    // One request at a time, or a dragged slider would send hundreds.
    if (!cells.isWaiting) cells.want(frame && `datasets/${id}/map/cells?${new URLSearchParams({ period, layer: choices.layer ?? 0 })}`, version);
    outlines.want(overview.districts.includes(set) ? `datasets/${id}/map/districts/${set}` : null, version);
    const failed = [frames, cells, outlines].find((part) => part.failure);
    return [
      frame && controls(frame, frame.periods.includes(period) ? period : cells.value?.period, set, overview),
      failed && failure(failed.failure, buttons(h("button", { type: "button", onclick: () => failed.retry() }, "Try again"))),
      frame && cells.value ? picture(frame, cells.value) : !failed && h("p", { class: "waiting", role: "status" }, "Loading the map…"),
    ];
  };
}
