// The player that every game's replay page shares. A game's viewer.js calls `start` with:
//
//   title             The game's name.
//   clock             Optional: what links call its time, "turn" (the default) or "tick".
//   framesPerSecond   Optional: at a speed of 1×. The default is 10.
//   smooth            Optional: whether to draw between frames as well.
//   nameTime(time)    Optional: in place of "Turn 80".
//   open()            Called when `game` has changed. Returns its outline:
//     about             A line for the header.
//     size              The board's [width, height], in the units of `pen`.
//     times             Each frame's time.
//     legend            Optional: a line under the controls.
//     viewpoints        Optional: {player: label}, for a list and for `player=` in links.
//     charts            Optional: [{title, value(number, line), top, topLabel}], by frame number.
//     colours           With charts: that of each line, as a rule one for each player.
//   draw(moment)      Paints the board with `pen`, which the shell has scaled.
//   panels(moment)    Returns [{id, title, note, columns, rows: [{cells, colour, bar}]}], of which
//                     only `id` and `cells` are needed. The first goes above the charts.
//   pick(x, y, moment)  Optional: what is at that place of the board, which becomes `pointed`.
//   caption(moment)   Optional: a line under the board.
//
// A moment is {frame, number, fraction, player, pointed}, where `fraction` is of the way to the
// next frame. The shell sets every string as text, so a game's script never writes markup.
// That script follows this one, and may use `game`, `pen`, `grouped`, `unroll` and `drawGrid`.
"use strict";
const $ = id => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const grouped = number => number.toLocaleString("en");
const board = $("board");
const pen = board.getContext("2d");
let viewer; // What `start` was given.
let game; // The open game, as `page.fill` was given it.
let outline; // What `viewer.open` made of it.
let position = 0; // A frame's number, with a fraction during play.
let animation = null; // The pending animation frame, during play.
let pointed = null;

/** Write runs (a value, how often it repeats, and so on) into a grid. Zeros change nothing. */
function unroll(runs, grid) {
  for (let index = 0, cell = 0; index < runs.length; cell += runs[index + 1], index += 2) {
    if (runs[index]) grid.fill(runs[index], cell, cell + runs[index + 1]);
  }
  return grid;
}

/** Cover the board with a grid. A cell's colour is [red, green, blue], and its light 0 to 1. */
function drawGrid(width, height, colourOf, lightOf) {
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
  pen.drawImage(small, 0, 0, ...outline.size);
}

function add(parent, tag, text = "", attributes = {}) {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function addPanel(parent, {id, title, note, columns, rows = []}) {
  const section = add(parent, "section", "", {id});
  if (title) add(add(section, "h2", title), "span", note);
  const table = add(section, "table");
  if (columns) table.insertRow().append(...columns.map(name => add(table, "th", name)));
  for (const {cells, colour = "", bar = 0} of rows) {
    const row = table.insertRow();
    row.style.setProperty("--colour", colour);
    row.style.setProperty("--bar", `${100 * bar}%`);
    for (const cell of cells) add(row, "td", cell, {title: cell});
  }
}

function addChart({title, value, top, topLabel}) {
  const lines = outline.colours.map((_, line) => game.frames.map((_, at) => value(at, line)));
  top ??= lines.flat().reduce((most, each) => Math.max(most, each), 1);
  const width = Math.max(lastFrame(), 1);
  const section = add($("charts"), "section");
  add(add(section, "h2", title), "span", `0 to ${topLabel ?? grouped(top)}`);
  const plot = section.appendChild($("plot").content.firstChild.cloneNode());
  plot.setAttribute("viewBox", `0 0 ${width} 1`);
  add(plot, "path", "", {d: `M0 0H${width}M0 .5H${width}M0 1H${width}`, stroke: "#1e2639"});
  lines.forEach((values, line) => {
    const points = values.map((each, number) => `${number},${1 - each / top}`).join(" ");
    add(plot, "polyline", "", {points, stroke: outline.colours[line], "stroke-width": 1.8});
  });
  add(plot, "path", "", {class: "now", stroke: "#e6eaf3aa"});
  plot.onpointerdown = plot.onpointermove = event => {
    const box = plot.getBoundingClientRect();
    if (event.buttons) seek(Math.round(width * (event.clientX - box.left) / box.width));
  };
}

const lastFrame = () => game.frames.length - 1;

function moment() {
  const number = Math.floor(position);
  const player = Number($("player").value);
  return {frame: game.frames[number], number, fraction: position - number, player, pointed};
}

/** What moves between two frames: the board, and the line on each chart. */
function drawMotion() {
  const scale = Math.round(board.clientWidth * devicePixelRatio) / outline.size[0];
  const [width, height] = outline.size.map(length => Math.round(scale * length));
  if (board.width !== width || board.height !== height) Object.assign(board, {width, height});
  pen.setTransform(scale, 0, 0, scale, 0, 0);
  Object.assign(pen, {textAlign: "center", textBaseline: "middle"});
  viewer.draw(moment());
  for (const line of document.querySelectorAll(".now")) line.setAttribute("d", `M${position} 0V1`);
}

function draw() {
  const now = moment();
  drawMotion();
  $("caption").textContent = viewer.caption?.(now);
  $("slider").value = now.number;
  $("time").textContent = `${viewer.nameTime(outline.times[now.number])} / ${outline.times.at(-1)}`;
  for (const id of ["above", "below"]) $(id).replaceChildren();
  viewer.panels(now).forEach((panel, index) => addPanel($(index ? "below" : "above"), panel));
}

function writeLink() {
  const time = outline.times[Math.floor(position)];
  let link = `#game=${$("game").selectedIndex + 1}&${viewer.clock}=${time}`;
  if ($("player").selectedIndex > 0) link += `&player=${$("player").value}`;
  try {
    history.replaceState(null, "", link);
  } catch { /* A sandboxed frame has no address of its own. */ }
}

/** Every way of moving by hand pauses on a whole frame, and leaves it in the address. */
function seek(number) {
  cancelAnimationFrame(animation);
  animation = null;
  $("play").textContent = "Play";
  position = clamp(Math.floor(number), 0, lastFrame());
  draw();
  writeLink();
}

function togglePlay() {
  if (animation !== null) return seek(position);
  if (position === lastFrame()) seek(0);
  $("play").textContent = "Pause";
  let before = null;
  animation = requestAnimationFrame(function advance(now) {
    const seconds = Math.min(now - (before ?? now), 250) / 1000; // A hidden tab skips nothing.
    const shown = Math.floor(position);
    before = now;
    position += seconds * viewer.framesPerSecond * $("speed").value;
    if (position >= lastFrame()) return seek(position);
    if (position >= shown + 1) draw();
    else if (viewer.smooth) drawMotion();
    animation = requestAnimationFrame(advance);
  });
}

async function unpack(id) {
  const bytes = Uint8Array.from(atob($(id).textContent), letter => letter.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Only the open game is unpacked, so that a page of many opens as quickly. */
async function openGame(wanted, time = 0, player = null) {
  const index = $("game").selectedIndex = clamp(wanted, 0, $("game").length - 1);
  const unpacked = await unpack(`game-${index}`);
  if (index !== $("game").selectedIndex) return; // Another was chosen meanwhile.
  game = unpacked;
  outline = viewer.open();
  document.title = `${game.file} · ${viewer.title}`;
  document.body.style.setProperty("--aspect", outline.size[0] / outline.size[1]);
  $("about").textContent = $("about").title = outline.about;
  $("legend").textContent = outline.legend;
  $("slider").max = lastFrame();
  for (const id of ["player", "charts"]) $(id).replaceChildren();
  for (const [value, label] of Object.entries(outline.viewpoints ?? {})) {
    add($("player"), "option", label, {value}).selected = value === player;
  }
  $("player").hidden = $("player").length === 0;
  outline.charts?.forEach(addChart);
  seek(outline.times.findLastIndex(each => each <= time));
}

function followLink() {
  const link = new URLSearchParams(location.hash.slice(1));
  const time = parseInt(link.get("turn") ?? link.get("tick")) || 0;
  return openGame((parseInt(link.get("game")) || 1) - 1, time, link.get("player"));
}

function changeSpeed(change) {
  $("speed").selectedIndex = clamp($("speed").selectedIndex + change, 0, $("speed").length - 1);
}

function onKey(event) {
  const stride = event.shiftKey ? 10 : 1;
  const action = {
    " ": togglePlay,
    ArrowLeft: () => seek(position - stride),
    ArrowRight: () => seek(position + stride),
    Home: () => seek(0),
    End: () => seek(Infinity),
    "[": () => openGame($("game").selectedIndex - 1),
    "]": () => openGame($("game").selectedIndex + 1),
    "+": () => changeSpeed(1),
    "=": () => changeSpeed(1),
    "-": () => changeSpeed(-1),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function onPointer({type, offsetX, offsetY}) {
  const scale = outline.size[0] / board.clientWidth;
  pointed = type === "pointermove" ? viewer.pick(scale * offsetX, scale * offsetY, moment()) : null;
  draw();
}

async function start(given) {
  viewer = {clock: "turn", framesPerSecond: 10, nameTime: turn => `Turn ${turn}`, ...given};
  $("title").textContent = viewer.title;
  for (const label of await unpack("labels")) add($("game"), "option", label);
  $("game").hidden = $("game").length < 2;
  await followLink();
  onhashchange = followLink;
  onkeydown = onKey;
  $("play").onclick = togglePlay;
  $("slider").oninput = () => seek($("slider").valueAsNumber);
  $("game").onchange = () => openGame($("game").selectedIndex);
  $("player").onchange = () => { draw(); writeLink(); };
  if (viewer.pick) board.onpointermove = board.onpointerleave = onPointer;
  new ResizeObserver(draw).observe(board);
}
