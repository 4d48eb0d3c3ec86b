// The board: zoom and pan, the pen that a game draws with, and what the pointer is at.
const MOST_ZOOM = 32;
const REACH = 12; // Pixels from a thing, within which the pointer is at it.
const board = $("board");
const pen = board.getContext("2d");
// `x` and `y` are at the middle of the canvas, which is `width` by `height` pixels.
const camera = {zoom: 1, x: 0, y: 0, width: 1, height: 1};
let things = []; // Those of the last drawing.
let pointer = null; // Its last event, while it is over the board.
let pointed = null; // The id of the thing within its reach.

/** Pixels to one of the board's units. */
function scale() {
  return camera.zoom * Math.min(camera.width / game.size[0], camera.height / game.size[1]);
}

function toScreen(x, y) {
  const [across, down] = [(x - camera.x) * scale(), (y - camera.y) * scale()];
  return [camera.width / 2 + across, camera.height / 2 + down];
}

function toBoard({offsetX, offsetY}) {
  const [across, down] = [offsetX - camera.width / 2, offsetY - camera.height / 2];
  return [camera.x + across / scale(), camera.y + down / scale()];
}

/** Move the board by so many pixels, as far as it stays in view. */
function pan(across, down) {
  const within = (place, length, pixels) => {
    const half = Math.min(pixels / scale(), length) / 2;
    return clamp(place, half, length - half);
  };
  camera.x = within(camera.x - across / scale(), game.size[0], camera.width);
  camera.y = within(camera.y - down / scale(), game.size[1], camera.height);
}

/** What is under the pointer, or else in the middle, stays where it is. */
function zoom(factor) {
  const [x, y] = pointer ? toBoard(pointer) : [camera.x, camera.y];
  const before = toScreen(x, y);
  camera.zoom = clamp(camera.zoom * factor, 1, MOST_ZOOM);
  const after = toScreen(x, y);
  pan(before[0] - after[0], before[1] - after[1]);
  $("stage").classList.toggle("zoomed", camera.zoom > 1);
  $("zoom").textContent = camera.zoom > 1 ? "Fit" : "Zoom";
}

/** For a game's drawing: something to point at, as a disc or a rectangle around x and y. */
function thing(given) {
  things.push(given);
}

/** The nearest thing. Of several under the pointer, the smallest and then the most central. */
function nearest(x, y) {
  const ranked = things.map(each => {
    const {radius = 0, width = 0, height = 0} = each;
    const [across, down] = [Math.abs(x - each.x), Math.abs(y - each.y)];
    const outside = Math.hypot(Math.max(across - width / 2, 0), Math.max(down - height / 2, 0));
    const area = width * height + Math.PI * radius ** 2;
    return {each, gap: Math.max(outside - radius, 0), area, offset: Math.hypot(across, down)};
  });
  const [best] = ranked.sort((a, b) => a.gap - b.gap || a.area - b.area || a.offset - b.offset);
  const touched = best?.gap * scale() <= REACH;
  return best && (touched || !viewer.ground) ? {...best.each, touched} : null;
}

function ring({x, y, radius = 0, width, height}, stroke, margin) {
  const gap = margin / scale();
  pen.beginPath();
  if (width) pen.rect(x - width / 2 - gap, y - height / 2 - gap, width + 2 * gap, height + 2 * gap);
  else pen.arc(x, y, radius + gap, 0, 2 * Math.PI);
  Object.assign(pen, {strokeStyle: stroke, lineWidth: 1.5 / scale()});
  pen.stroke();
}

function paint() {
  const ratio = devicePixelRatio;
  const [width, height] = [camera.width, camera.height].map(length => Math.round(ratio * length));
  if (board.width !== width || board.height !== height) Object.assign(board, {width, height});
  pen.reset();
  pen.scale(ratio, ratio);
  pen.transform(scale(), 0, 0, scale(), ...toScreen(0, 0));
  things = [];
  labels = [];
  pen.save();
  viewer.draw(moment());
  pen.restore();
}

function drawBoard() {
  paint();
  const place = pointer && toBoard(pointer);
  const found = place && nearest(...place);
  const id = found?.touched ? found.id ?? null : null;
  if (pointed !== id) {
    pointed = id;
    paint(); // A game may draw more of what is pointed at.
    drawPanels();
  }
  for (const {at, by, number} of story.events) {
    if (at && number === Math.floor(position)) ring({x: at[0], y: at[1]}, colour(by), 22);
  }
  if (found) ring(found, "#fff", 3);
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  paintLabels();
  if (!place) return;
  const onBoard = place.every((value, axis) => value >= 0 && value < game.size[axis]);
  showTip(found ? found.text() : onBoard && viewer.ground?.(...place, moment()), pointer);
}

/** Write runs (a value, how often it repeats, and so on) into a grid. Zeros change nothing. */
function unroll(runs, grid) {
  for (let index = 0, cell = 0; index < runs.length; cell += runs[index + 1], index += 2) {
    if (runs[index]) grid.fill(runs[index], cell, cell + runs[index + 1]);
  }
  return grid;
}

/** Cover the board with a grid. A cell's colour is [red, green, blue], and its light 0 to 1. */
function drawGrid(width, height, colourOf, lightOf = () => 1) {
  const image = new ImageData(width, height);
  for (let cell = 0; cell < width * height; cell++) {
    const colour = colourOf(cell);
    const light = lightOf(cell);
    for (let part = 0; part < 3; part++) image.data[4 * cell + part] = colour[part] * light;
    image.data[4 * cell + 3] = 255;
  }
  const small = Object.assign(document.createElement("canvas"), {width, height});
  small.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(small, 0, 0, ...game.size);
}

/** The style sheet gives the board the height that these leave. */
function fitBoard() {
  for (const id of ["result", "players", "timeline"]) {
    document.querySelector("main").style.setProperty(`--${id}`, `${$(id).offsetHeight}px`);
  }
  Object.assign(camera, {width: board.clientWidth, height: board.clientHeight});
  pan(0, 0);
}

function listenToBoard() {
  board.onpointerdown = event => {
    board.setPointerCapture(event.pointerId);
    pointer = event;
    drawBoard();
  };
  board.onpointermove = event => {
    const dragging = pointer && board.hasPointerCapture(event.pointerId);
    if (dragging) pan(event.clientX - pointer.clientX, event.clientY - pointer.clientY);
    pointer = event;
    drawBoard();
  };
  board.onpointerleave = () => {
    pointer = null;
    showTip(null);
    drawBoard();
  };
  board.onwheel = event => {
    const scrolls = event.deltaY >= 0 || (scrollY > 0 && !event.ctrlKey); // A pinch has Ctrl.
    if (!event.cancelable || (camera.zoom === 1 && scrolls)) return;
    event.preventDefault();
    pointer = event;
    zoom(2 ** (-clamp(event.deltaY, -200, 200) / 200));
    drawBoard();
  };
  onresize = () => {
    fitBoard();
    drawBoard();
  };
}
