// The map of all tracks, which can be moved, zoomed and clicked.
const PICK_PIXELS = 10;
const DRAG_PIXELS = 4;
const MOST_ZOOM = 512;
const map = find("#map");
// The middle, if it has been moved, and the zoom beyond the view of everything.
const camera = { middle: undefined, zoom: 1 };

// The smallest box around all footprints, leaving out the widest gap in longitude.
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
  const south = boxes.reduce((least, box) => Math.min(least, box[0]), 90);
  const north = boxes.reduce((most, box) => Math.max(most, box[2]), -90);
  return [south, west, north, west + wide];
}

const everywhere = extent();

function mapView() {
  const whole = viewOf(map, everywhere);
  const [latitude, longitude] = camera.middle ?? [whole.latitude, whole.longitude];
  return { latitude, longitude, down: whole.down * camera.zoom, across: whole.across * camera.zoom };
}

// All tracks, as they were last drawn. Choosing another event need not draw them again.
let backdrop;
let frameAsked = false;

function drawMap() {
  if (!everywhere || frameAsked) return;
  frameAsked = true;
  requestAnimationFrame(() => {
    frameAsked = false;
    if (map.clientWidth === 0 || map.clientHeight === 0) return;
    const view = mapView();
    const look = JSON.stringify([view, map.clientWidth, map.clientHeight, devicePixelRatio, state.query]);
    const { raster, tracks } = chart(map, view);
    const pen = map.getContext("2d");
    if (backdrop?.look === look) {
      pen.putImageData(backdrop.pixels, 0, 0);
    } else {
      const crowd = state.shown.length / camera.zoom ** 2;
      tracks(state.shown, crowd > 3000 ? `${TRACK}30` : crowd > 300 ? `${TRACK}77` : TRACK, 1);
      backdrop = { look, pixels: pen.getImageData(0, 0, map.width, map.height) };
    }
    if (state.chosen.detail?.footprint) raster(state.chosen.detail.footprint, CHOSEN);
    tracks([state.chosen], "#8f3000", 2.4);
  });
}

// Zooms by `factor` about the pixel `about`, and moves what is there by `shift` pixels.
function moveMap({ factor = 1, about = [map.clientWidth / 2, map.clientHeight / 2], shift = [0, 0] }) {
  const [x, y] = [about[0] - map.clientWidth / 2, about[1] - map.clientHeight / 2];
  const before = mapView();
  camera.zoom = clamp(camera.zoom * factor, 1, MOST_ZOOM);
  const after = mapView();
  const latitude = before.latitude - y / before.down + (y + shift[1]) / after.down;
  const longitude = before.longitude + x / before.across - (x + shift[0]) / after.across;
  camera.middle = [clamp(latitude, -90, 90), near(longitude, 0)];
  drawMap();
  remember();
}

function showAll() {
  Object.assign(camera, { middle: undefined, zoom: 1 });
  drawMap();
  remember();
}

// Moves the map to an event that is out of view.
function bringIntoView(event) {
  const track = event.detail?.track ?? [];
  if (everywhere && track.length > 0 && linesIn(map, mapView())(event).length === 0) camera.middle = track[track.length >> 1];
}

function distanceToLeg([x, y], [fromX, fromY], [toX, toY]) {
  const [east, south] = [toX - fromX, toY - fromY];
  const along = clamp(((x - fromX) * east + (y - fromY) * south) / (east ** 2 + south ** 2) || 0, 0, 1);
  return Math.hypot(fromX + along * east - x, fromY + along * south - y);
}

// The event whose line passes nearest to `pixel`, if any is near.
function eventAt(pixel) {
  const lines = linesIn(map, mapView());
  let nearest = { distance: PICK_PIXELS };
  for (const event of state.shown) {
    for (const pixels of lines(event)) {
      pixels.forEach((from, nth) => {
        const distance = distanceToLeg(pixel, from, pixels[nth + 1] ?? from);
        if (distance < nearest.distance) nearest = { distance, event };
      });
    }
  }
  return nearest.event;
}

const MAP_KEYS = {
  ArrowLeft: { shift: [60, 0] },
  ArrowRight: { shift: [-60, 0] },
  ArrowUp: { shift: [0, 60] },
  ArrowDown: { shift: [0, -60] },
  "+": { factor: 2 },
  "=": { factor: 2 },
  "-": { factor: 0.5 },
};
const isPlain = (press) => !press.ctrlKey && !press.metaKey && !press.altKey;

// One pointer drags the map, and two pinch it.
function listenToPointers() {
  const held = new Map();
  let travelled = 0;
  const pixelOf = (pointer) => [pointer.offsetX, pointer.offsetY];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  map.addEventListener("pointerdown", (pointer) => {
    if (pointer.button !== 0) return;
    if (held.size === 0) travelled = 0;
    held.set(pointer.pointerId, pixelOf(pointer));
    map.setPointerCapture(pointer.pointerId);
  });
  map.addEventListener("pointermove", (pointer) => {
    const from = held.get(pointer.pointerId);
    if (!from) return;
    const to = pixelOf(pointer);
    const other = [...held.values()].find((pixel) => pixel !== from);
    held.set(pointer.pointerId, to);
    travelled += apart(from, to);
    if (travelled <= DRAG_PIXELS) return;
    moveMap(other ? { factor: (apart(to, other) + 1) / (apart(from, other) + 1), about: other } : { shift: [to[0] - from[0], to[1] - from[1]] });
  });
  map.addEventListener("lostpointercapture", (pointer) => held.delete(pointer.pointerId));
  map.addEventListener("click", (pointer) => {
    const event = travelled <= DRAG_PIXELS && eventAt(pixelOf(pointer));
    if (event) choose(event, { opens: true });
  });
  map.addEventListener("wheel", (wheel) => {
    wheel.preventDefault();
    const pixels = wheel.deltaY * (wheel.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    moveMap({ factor: 2 ** (-pixels / 300), about: pixelOf(wheel) });
  }, { passive: false });
}

function setUpMap() {
  find("#overview").hidden = !everywhere;
  listenToPointers();
  map.addEventListener("keydown", (press) => {
    if (!isPlain(press) || !(press.key === "0" || Object.hasOwn(MAP_KEYS, press.key))) return;
    press.preventDefault();
    if (press.key === "0") showAll();
    else moveMap(MAP_KEYS[press.key]);
  });
  find("#zoom-in").addEventListener("click", () => moveMap({ factor: 2 }));
  find("#zoom-out").addEventListener("click", () => moveMap({ factor: 0.5 }));
  find("#zoom-all").addEventListener("click", showAll);
}
