// The events, and how their values are written. Keys, names and values enter the page as text, never as markup.
const [head, ...events] = document.getElementById("data").textContent.trim().split("\n").map((line) => JSON.parse(line));
const LEADING_COLUMNS = 2;
const find = (selector) => document.querySelector(selector);
const revived = (value) => (value?.infinite ? value.infinite * Infinity : value);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

for (const event of events) event.cells = event.cells.map(revived);

// What the reader has asked for, and the events that this leaves, in their order.
const state = { query: "", sort: undefined, chosen: undefined, shown: events };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function text(value) {
  if (typeof value !== "number") return String(value ?? "").replace(/^(\d{4}-\d\d-\d\d)T(\d\d:\d\d):00$/, "$1 $2");
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e8)) return value.toExponential(2);
  return size >= 1000 ? value.toFixed(0) : String(+value.toPrecision(4));
}

const withUnits = (value, units) => (value === null ? "no value" : units && units !== "1" ? `${text(value)} ${units}` : text(value));
const textsOf = (event) => (event.texts ??= [event.key, ...event.cells.slice(1).map(text)]);

const COMPARISON = /([^\s<>=!]+)\s*(<=|>=|!=|==?|<|>)\s*([^\s<>=]*)/g;
const HOLDS = {
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
  "=": (order) => order === 0,
  "==": (order) => order === 0,
  "!=": (order) => order !== 0,
};
const order = (a, b) => (a > b) - (a < b);

// The test of an event that `hours > 48` stands for. A time is compared to as many digits as were typed.
function comparison(name, sign, typed) {
  const names = head.columns.map((column) => column.name);
  const column = names.includes(name) ? names.indexOf(name) : names.findIndex((own) => own.toLowerCase() === name.toLowerCase());
  if (column < 0) throw new RangeError(`There is no column “${name}”.`);
  if (typed === "") throw new RangeError(`Type a value after “${name} ${sign}”.`);
  const number = Number(typed.replace(/^(-?)inf$/i, "$1Infinity"));
  const word = typed.toLowerCase();
  return ({ cells }) => {
    const cell = cells[column];
    if (cell === null) return false;
    if (typeof cell !== "number") {
      const own = String(cell).toLowerCase();
      return HOLDS[sign](order(/^\d{4}-\d\d-\d\dt/.test(own) ? own.slice(0, word.length) : own, word));
    }
    if (Number.isNaN(number)) throw new RangeError(`“${name}” holds numbers, and “${typed}” is not one.`);
    const isAsShown = ["=", "==", "!="].includes(sign) && Number(text(cell)) === number;
    return HOLDS[sign](isAsShown ? 0 : order(cell, number));
  };
}

// The events that meet every comparison in `query`, and show each of its other words.
function matching(query) {
  const tests = [...query.matchAll(COMPARISON)].map(([, name, sign, typed]) => comparison(name, sign, typed));
  for (const word of query.replace(COMPARISON, " ").toLowerCase().split(/\s+/).filter(Boolean)) {
    tests.push((event) => textsOf(event).some((cell) => cell.toLowerCase().includes(word)));
  }
  return events.filter((event) => tests.every((test) => test(event)));
}

// Empty cells stay last in both directions.
function sorted(list, sort) {
  if (!sort) return list;
  const cell = (event) => event.cells[sort.column];
  return list.toSorted((a, b) => (cell(a) === null) - (cell(b) === null) || sort.sign * order(cell(a), cell(b)));
}
