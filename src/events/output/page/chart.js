// A map on a canvas. A view is its middle, and its pixels for a degree `down` and `across`.
const [TRACK, CHOSEN, SEA, LAND, GRID] = ["#2a6fb0", "#d9530b", "#eef4f9", "#c9d2c4", "#5a677644"];
const TURNS = [-360, 0, 360];
const pictures = new WeakMap();

const near = (longitude, middle) => longitude - 360 * Math.round((longitude - middle) / 360);

// A track's places, with longitudes that do not jump, starting near `middle`.
function unwrapped(event, middle) {
  return (event.detail?.track ?? []).map(([latitude, longitude]) => [latitude, (middle = near(longitude, middle))]);
}

function boxOf({ corner: [south, west], pixel, columns, levels }) {
  return [south, west, south + (pixel[0] * levels.length) / columns, west + pixel[1] * columns];
}

function viewOf({ clientWidth: width, clientHeight: height }, [south, west, north, east]) {
  const squeeze = Math.max(0.35, Math.cos(((south + north) * Math.PI) / 360));
  const isGlobal = east - west >= 330;
  const down = Math.min(height / (1.1 * (north - south + 1)), isGlobal ? width / 120 : width / (1.1 * squeeze * (east - west + 1)));
  const across = isGlobal ? width / 360 : Math.max(down * squeeze, width / 360);
  return { latitude: clamp((south + north) / 2, -90, 90), longitude: (west + east) / 2, down, across };
}

// The function from a place to its pixel.
function projection({ clientWidth: width, clientHeight: height }, view) {
  return (latitude, longitude) => [width / 2 + (longitude - view.longitude) * view.across, height / 2 - (latitude - view.latitude) * view.down];
}

// The function from an event to the pixels of its track, once for each turn of the globe at which that is in view.
function linesIn(canvas, view) {
  const at = projection(canvas, view);
  const sizes = [canvas.clientWidth, canvas.clientHeight];
  const meetsView = (pixels) => sizes.every((size, axis) => pixels.some((it) => it[axis] >= 0) && pixels.some((it) => it[axis] <= size));
  return (event) => {
    const places = unwrapped(event, view.longitude);
    return TURNS.map((turn) => places.map(([latitude, longitude]) => at(latitude, longitude + turn))).filter(meetsView);
  };
}

function pictureOf(raster, colour) {
  if (pictures.has(raster)) return pictures.get(raster);
  const rows = raster.levels.length / raster.columns;
  const pen = element("canvas", { width: raster.columns, height: rows }).getContext("2d");
  pen.fillStyle = colour;
  [...raster.levels].forEach((digit, nth) => {
    if (digit === "0") return;
    pen.globalAlpha = colour === LAND ? 1 : 0.12 + 0.07 * digit;
    pen.fillRect(nth % raster.columns, rows - 1 - Math.floor(nth / raster.columns), 1, 1);
  });
  pictures.set(raster, pen.canvas);
  return pen.canvas;
}

function drawGraticule(pen, at, view, width, height) {
  const spacing = (scale, room) => [0.1, 0.5, 1, 2, 5, 10, 20, 30].find((degrees) => degrees * scale > room) ?? 60;
  const label = (degrees, [above, below]) => `${+Math.abs(degrees).toFixed(1)}°${degrees > 0 ? above : degrees < 0 ? below : ""}`;
  const rule = (box, words, x, y) => {
    pen.fillStyle = GRID;
    pen.fillRect(...box);
    pen.fillStyle = "#5a6776";
    pen.fillText(words, x, y);
  };
  const rise = spacing(view.down, 40);
  for (let nth = Math.ceil(-90 / rise); nth * rise <= 90; nth++) {
    const [, y] = at(nth * rise, 0);
    if (y > 12 && y < height - 14) rule([0, y, width, 0.5], label(nth * rise, "NS"), 3, y - 3);
  }
  const run = spacing(view.across, 70);
  for (let nth = Math.ceil((view.longitude - width / 2 / view.across) / run); at(0, nth * run)[0] < width; nth++) {
    const [x] = at(0, nth * run);
    rule([x, 0, 0.5, height], label(near(nth * run, 0), "EW"), x + 3, height - 4);
  }
}

// Draws sea, land and lines of latitude and longitude, and gives ways to draw on that.
function chart(canvas, view) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.imageSmoothingEnabled = false;
  const at = projection(canvas, view);

  function raster(cells, colour) {
    const [south, west, north, east] = boxOf(cells);
    const size = [(east - west) * view.across, (north - south) * view.down];
    for (const turn of TURNS) pen.drawImage(pictureOf(cells, colour), ...at(north, near(west, view.longitude) + turn), ...size);
  }

  // A dot is where a track starts.
  function tracks(list, colour, lineWidth) {
    Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth, lineJoin: "round" });
    for (const pixels of list.flatMap(linesIn(canvas, view))) {
      pen.beginPath();
      for (const pixel of pixels) pen.lineTo(...pixel);
      pen.stroke();
      pen.beginPath();
      pen.arc(...pixels[0], lineWidth + 1, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  pen.fillStyle = SEA;
  pen.fillRect(0, at(90, 0)[1], width, 180 * view.down);
  if (head.land) raster(head.land, LAND);
  drawGraticule(pen, at, view, width, height);
  return { raster, tracks };
}

