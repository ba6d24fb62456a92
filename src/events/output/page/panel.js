// The chosen event: its attributes, its footprint, and a chart of each attribute's steps.
const PLOT = { left: 54, right: 6, top: 6, bottom: 74, labels: 88 };
const panel = find("#event");

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Draws `values` in `svg`, and gives each step's distance from its left edge.
function drawPlot(svg, { times, hours, life }, values) {
  const right = svg.clientWidth - PLOT.right;
  const finite = values.filter(Number.isFinite);
  const [low, high] = [Math.min, Math.max].map((pick) => finite.reduce((a, b) => pick(a, b), finite[0]));
  const share = (value, from, to) => (to > from ? (value - from) / (to - from) : 0.5);
  const xs = hours.map((hour) => PLOT.left + (right - PLOT.left) * share(hour, 0, hours.at(-1)));
  const y = (value) => PLOT.bottom - 3 - (PLOT.bottom - PLOT.top - 6) * share(value, low, high);
  const band = (name, from, to) => shape("rect", { class: name, x: from, y: PLOT.top, width: Math.max(0, to - from), height: PLOT.bottom - PLOT.top });
  const label = (words, x, y, anchor) => shape("text", { x, y, "text-anchor": anchor }, words);
  const path = (name, step) => shape("path", { class: name, d: values.map((value, nth) => (Number.isFinite(value) ? step(`${xs[nth]} ${y(value)}`, nth) : "")).join("") });
  svg.append(band("plot", PLOT.left, right));
  if (life) svg.append(band("beyond", xs[0], xs[life[0]]), band("beyond", xs[life[1]], xs.at(-1)));
  const distances = hours.slice(1).map((hour, nth) => hour - hours[nth]);
  const usual = distances.toSorted((a, b) => a - b)[(distances.length - 1) >> 1];
  const followsOn = (nth) => Number.isFinite(values[nth - 1]) && distances[nth - 1] < 1.5 * usual;
  svg.append(path("line", (place, nth) => (followsOn(nth) ? "L" : "M") + place), path("dots", (place) => `M${place}h0`));
  for (const value of new Set(finite.length > 0 ? [low, high] : [])) svg.append(label(text(value), PLOT.left - 4, y(value) + 3, "end"));
  svg.append(label(text(times[0]), PLOT.left, PLOT.labels, "start"));
  if (times.length > 1) svg.append(label(text(times.at(-1)), right, PLOT.labels, "end"));
  return xs;
}

function drawSeries({ name, stepTitle, stepUnits }, detail, values) {
  const title = stepUnits && stepUnits !== "1" ? `${stepTitle} (${stepUnits})` : stepTitle;
  const svg = shape("svg", { tabindex: 0, role: "img", "aria-label": `${title} at each step. The arrow keys read its values.` });
  const readout = element("output", {});
  const caption = element("figcaption", {}, element("b", {}, title), ` at each step, for ${name}`);
  find("#series").append(element("figure", {}, caption, svg, readout));
  const xs = drawPlot(svg, detail, values);
  const cursor = shape("line", { class: "cursor", y1: PLOT.top, y2: PLOT.bottom });
  let step = 0;
  const read = (nth) => {
    step = clamp(nth, 0, xs.length - 1);
    cursor.setAttribute("x1", xs[step]);
    cursor.setAttribute("x2", xs[step]);
    svg.append(cursor);
    readout.textContent = `${text(detail.times[step])}: ${withUnits(values[step], stepUnits)}`;
  };
  const readUnder = (pointer) => {
    const distances = xs.map((x) => Math.abs(svg.getBoundingClientRect().left + x - pointer.clientX));
    read(distances.reduce((best, distance, nth) => (distance < distances[best] ? nth : best), 0));
  };
  svg.addEventListener("pointermove", readUnder);
  svg.addEventListener("pointerdown", readUnder);
  svg.addEventListener("focus", () => read(step));
  svg.addEventListener("keydown", (press) => {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[press.key];
    if (!by || !isPlain(press)) return;
    press.preventDefault();
    read(step + by);
  });
}

function periodOf(detail) {
  if (!detail) return "It has no steps.";
  const [first, last] = detail.life ?? [0, detail.times.length - 1];
  const reachesBeyond = first > 0 || last < detail.times.length - 1;
  return `${text(detail.times[first])} to ${text(detail.times[last])}${reachesBeyond ? ". Charts shade the time beyond." : ""}`;
}

function drawEvent() {
  const { key, cells, detail } = state.chosen;
  find("#event h2").textContent = key;
  find("#period").textContent = periodOf(detail);
  const fact = ({ name, units }, nth) => [element("dt", {}, name), element("dd", { title: cells[nth] ?? "" }, withUnits(cells[nth], units))];
  find("#attributes").replaceChildren(...head.columns.map(fact).slice(1).flat());
  find("#series").replaceChildren();
  const footprint = find("#footprint");
  footprint.hidden = !detail?.footprint;
  // On a phone it has no size until it is opened.
  if (panel.clientWidth === 0) return;
  if (detail?.footprint) {
    const { raster, tracks } = chart(footprint, viewOf(footprint, boxOf(detail.footprint)));
    raster(detail.footprint, CHOSEN);
    tracks([state.chosen], "#1d2733", 1.6);
  }
  detail?.series.forEach((values, nth) => {
    if (values.length > 0) drawSeries(head.columns[nth + LEADING_COLUMNS], detail, values.map(revived));
  });
}

function setUpPanel() {
  const close = () => panel.classList.remove("open");
  find("#close").addEventListener("click", close);
  addEventListener("keydown", (press) => {
    if (press.key === "Escape") close();
  });
}
