// Views describe elements, and `patch` changes only what differs. So a refresh keeps focus, typed text and a click that
// is under way. Whatever comes from the server enters the page as text, never as markup.

const SVG_TAGS = new Set(["svg", "path", "rect"]);
const LIVE_PROPERTIES = new Set(["value", "checked"]);
const described = new WeakMap();

export const h = (tag, properties, ...children) => ({ tag, properties: properties ?? {}, children });

// Each child with a key that does not change when its neighbours come and go.
function keyed(children, prefix = "") {
  return children.flatMap((child, nth) => {
    if (Array.isArray(child)) return keyed(child, `${prefix}${nth}.`);
    if (child === null || child === undefined || child === false || child === "") return [];
    return [[`${prefix}${child.properties?.key ?? nth}:${child.tag}`, child]];
  });
}

function setProperties(element, before, now) {
  for (const name of new Set([...Object.keys(before), ...Object.keys(now)])) {
    const value = now[name];
    if (value === before[name] || name === "key" || name === "drawn") continue;
    if (name.startsWith("on") || LIVE_PROPERTIES.has(name)) element[name] = value ?? "";
    else if (name === "style") Object.entries(value ?? {}).forEach(([key, text]) => element.style.setProperty(key, text));
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

function created({ tag }) {
  if (!tag) return document.createTextNode("");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

export function patch(parent, children) {
  const wanted = new Map(keyed(children));
  const present = new Map();
  for (const node of [...parent.childNodes]) {
    const key = described.get(node)?.key;
    if (wanted.has(key)) present.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = present.get(key) ?? created(child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    if (child.tag) {
      patch(node, child.children);
      setProperties(node, described.get(node)?.properties ?? {}, child.properties);
      child.properties.drawn?.(node);
    } else if (node.data !== String(child)) {
      node.data = child;
    }
    described.set(node, { key, properties: child.properties });
  }
}

export const redraw = () => dispatchEvent(new Event("redraw"));

// The address after # holds the view and its choices, so that Reload and Back work.
export function place() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, choices: new URLSearchParams(query) };
}

export function remember(name, value) {
  const { path, choices } = place();
  if (value) choices.set(name, value);
  else choices.delete(name);
  history.replaceState(null, "", `#/${path}${choices.size ? `?${choices}` : ""}`);
}

export function save(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}
