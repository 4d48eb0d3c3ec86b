// OpenRA in the replay page. viewer.py has the data, and the pen works in cells.
const DIM = 0.55; // The engine's colours of terrain are dimmed, so that none is like a player's.
const MINERALS = {Ore: [112, 98, 46], Gems: [88, 62, 104]};
const SCENERY = {name: "Scenery", colour: [10, 24, 12]};
const LIGHT = [1, 0.5, 0]; // In sight, under fog, and unexplored.
const UNSEEN = [null, "Under fog", "Unexplored"];
const EXISTS = 1; // The bit of an actor's `views` that a mere memory of it lacks.
const INK = "#070a12";
// Outlines of the roles, as corners around their middle. The others are discs, or footprints.
const OUTLINES = {
  defence: [[0, -1.8], [0.5, -0.5], [1.8, 0], [0.5, 0.5], [0, 1.8], [-0.5, 0.5], [-1.8, 0],
    [-0.5, -0.5]],
  aircraft: [[0, -1.3], [1.2, 1], [-1.2, 1]],
  harvester: [[-1.25, -0.7], [1.25, -0.7], [0.7, 0.7], [-0.7, 0.7]],
  builder: [[0, -1.2], [1.15, -0.35], [0.7, 1], [-0.7, 1], [-1.15, -0.35]],
  ship: [[-1.6, 0], [-0.8, -0.65], [0.8, -0.65], [1.6, 0], [0.8, 0.65], [-0.8, 0.65]],
};
const LEGEND = `Blocks are buildings, stars defences, dots infantry, discs armed vehicles and rings
  unarmed ones. A tub is a harvester, a pentagon a construction vehicle, a triangle an aircraft
  and a hexagon a ship. Dearer is larger. Ore is ochre, and gems are purple. Arrows are orders
  given, and the policy's likely targets and places are white. “Pick” is the odds of an item,
  target or place, given its order. The engine's short names give way to titles as you zoom.`;

let terrains; // Of the open game, as they are drawn.
let known = {}; // The last result of `sight`.

function open() {
  const dimmed = ({name, colour}) => MINERALS[name] ?? colour.map(part => DIM * part);
  terrains = game.board.terrains.map(each => ({name: each.name, colour: dimmed(each)}));
}

/** A unit's size shows its cost. */
function radiusOf({role, cost}) {
  if (role === "infantry") return 0.24 + Math.sqrt(cost) / 200;
  return 0.25 + Math.sqrt(cost) / 90;
}

/** With the middle and the sides of the rectangle that holds it. */
function readActor([index, owner, x, y, health, views], id) {
  const kind = game.board.kinds[index];
  const actor = {id, kind, owner, x, y, health, views};
  if (!kind.footprint?.length) return {...actor, radius: radiusOf(kind)};
  const cells = kind.footprint.map(([across, down]) => [x + across, y + down]);
  const [left, top] = [0, 1].map(axis => Math.min(...cells.map(cell => cell[axis])) - 0.5);
  const [right, bottom] = [0, 1].map(axis => Math.max(...cells.map(cell => cell[axis])) + 0.5);
  const middle = {x: (left + right) / 2, y: (top + bottom) / 2};
  return {...actor, ...middle, cells, width: right - left, height: bottom - top};
}

/** Buildings lie under units, and of each the large under the small. */
function under(a, b) {
  const area = ({width, height, radius}) => width ? width * height : radius;
  return !a.cells - !b.cells || area(b) - area(a);
}

/** What is known of each cell and actor. It is kept, since every move of the pointer asks. */
function sight({frame, fog}) {
  if (known.frame === frame && known.player === fog) return known;
  const {width, height} = game.board;
  const grids = [game.board.ground, game.board.scenery, frame.changes, frame.fogs[fog] ?? []];
  const [ground, scenery, changes, fogs] =
    grids.map(runs => unroll(runs, new Uint16Array(width * height)));
  const terrain = Array.from(ground, (first, cell) =>
    scenery[cell] ? SCENERY : terrains[changes[cell] ? changes[cell] - 1 : first]);
  const view = fog === null ? EXISTS : 2 << fog;
  const actors = frame.actors.map(readActor).filter(({views}) => views & view).sort(under);
  known = {frame, player: fog, terrain, fogs, actors};
  return known;
}

function traceOutline(corners, x, y, radius) {
  for (const [across, down] of corners) pen.lineTo(x + across * radius, y + down * radius);
  pen.closePath();
}

/** A rim is stroked first and then filled over, so that a footprint's inner edges do not show. */
function drawActor({kind, owner, x, y, views, radius, cells}, pixel) {
  pen.beginPath();
  if (kind.role === "defence") traceOutline(OUTLINES.defence, x, y, radiusOf(kind));
  else if (cells) for (const [u, v] of cells) pen.rect(u - 0.5, v - 0.5, 1, 1);
  else if (kind.role in OUTLINES) traceOutline(OUTLINES[kind.role], x, y, radius);
  else pen.arc(x, y, Math.max(radius, 2 * pixel), 0, 2 * Math.PI);
  const rim = kind.role === "infantry" ? 1 : 2;
  Object.assign(pen, {strokeStyle: INK, lineWidth: rim * pixel, lineJoin: "round"});
  pen.stroke();
  const plain = {building: 0.72, wall: 0.45}[kind.role] ?? 1; // What fights stands out.
  const light = views & EXISTS ? plain : plain / 2;
  pen.fillStyle = `rgb(${rgb(owner).map(part => Math.round(light * part))})`;
  pen.fill();
  if (kind.role !== "support") return;
  pen.beginPath();
  pen.arc(x, y, radius / 2, 0, 2 * Math.PI);
  pen.fillStyle = INK;
  pen.fill();
}

/** Not for something so small on screen that a crowd's bars would hide the crowd. */
function drawHealth({x, y, health, radius, width = 2 * radius, height = width}, pixel) {
  if (health >= 100 || width < 6 * pixel) return;
  const thickness = Math.min(0.25, 3 * pixel);
  const [left, top] = [x - width / 2, y - height / 2 - 1.5 * thickness];
  pen.fillStyle = INK;
  pen.fillRect(left, top, width, thickness);
  pen.fillStyle = `hsl(${1.2 * health} 100% 50%)`;
  pen.fillRect(left, top, width * health / 100, thickness);
}

/** With room on screen it gets the engine's short name, and with more its title. */
function labelActor({kind, x, y, radius, width = 0}, pixel) {
  const cell = 1 / pixel;
  const text = cell >= 30 || width * cell >= 60 ? kind.title : kind.name;
  if (kind.role === "building" && width > 1) {
    if (width * cell >= 22) label(text, x, y, {size: 10, rank: -1});
  } else if (kind.role !== "wall" && cell >= (kind.role === "infantry" ? 40 : 18)) {
    label(text, x, y, {size: 10, rank: -2, beside: radius ?? radiusOf(kind)});
  }
}

function describe({kind, owner, health, views}) {
  const cost = kind.cost ? `, ${grouped(kind.cost)} credits` : "";
  const memory = views & EXISTS ? "" : "\nAs last seen";
  return `${kind.title} (${kind.name})\n${nameOf(owner)}\nHealth ${health}%${cost}${memory}`;
}

function drawOrder({origin, place}, pixel) {
  const [x, y] = place;
  pen.beginPath();
  if (origin) {
    const back = Math.atan2(origin[1] - y, origin[0] - x);
    const barb = angle => [x + 8 * pixel * Math.cos(angle), y + 8 * pixel * Math.sin(angle)];
    for (const from of [origin, barb(back - 0.45), barb(back + 0.45)]) {
      pen.moveTo(...from);
      pen.lineTo(x, y);
    }
  } else {
    pen.arc(x, y, 6 * pixel, 0, 2 * Math.PI);
  }
  pen.stroke();
}

/** A block of cells is a square and a target a ring, each with the odds of that whole choice. */
function drawChoice({odds, pick, place: [x, y], side}, pixel) {
  const radius = side ? side / 2 : Math.max(1, 7 * pixel);
  pen.beginPath();
  if (side) pen.rect(x - radius, y - radius, side, side);
  else pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.stroke();
  label(percent(odds * pick), x, y, {rank: odds * pick, beside: radius});
}

function drawDecision({frame, seat, pixel}) {
  Object.assign(pen, {strokeStyle: colour(seat), lineWidth: 1.5 * pixel});
  for (const order of frame.orders[seat]) if (order.place) drawOrder(order, pixel);
  Object.assign(pen, {strokeStyle: "#fff", lineWidth: 2 * pixel});
  for (const choice of frame.opinions[seat]?.choices ?? []) {
    if (choice.place) drawChoice(choice, pixel);
  }
}

function draw(now) {
  const {terrain, fogs, actors} = sight(now);
  const {width, height} = game.board;
  drawGrid(width, height, cell => terrain[cell].colour, cell => LIGHT[fogs[cell]]);
  for (const actor of actors) {
    drawActor(actor, now.pixel);
    labelActor(actor, now.pixel);
    thing({...actor, text: () => describe(actor)});
  }
  for (const actor of actors) drawHealth(actor, now.pixel);
  if ([null, now.seat].includes(now.fog)) drawDecision(now); // Another player sees none of it.
}

function ground(x, y, now) {
  const {terrain, fogs} = sight(now);
  const [column, row] = [x, y].map(Math.floor);
  const cell = row * game.board.width + column;
  return `${UNSEEN[fogs[cell]] ?? terrain[cell].name} at (${column}, ${row})`;
}

function ordersPanel({frame, number, seat}) {
  const [from, next] = game.times.slice(number);
  const cells = ({text, tick, odds}) =>
    game.agent ? [text, String(tick), odds === null ? "" : percent(odds)] : [text];
  return {
    id: "action",
    title: "Action taken",
    note: next ? `ticks ${from} to ${next - 1}` : "",
    lines: 6,
    columns: game.agent ? ["Order", "Tick", "Odds"] : undefined,
    rows: frame.orders[seat].map(order => ({cells: cells(order)})),
    empty: next ? "None: it waited." : "The game is over.",
  };
}

function choicesPanel({frame, seat}) {
  const {tick, value, choices = []} = frame.opinions[seat] ?? {};
  const rows = choices.map(({text, odds, pick, again}) => ({
    cells: [again ? `or ${text}` : text, again ? "" : percent(odds), pick ? percent(pick) : ""],
    bar: again ? 0 : odds,
  }));
  return {
    id: "choices",
    title: "The policy's choices",
    note: tick ? `tick ${tick}, value ${value > 0 ? "+" : ""}${value.toFixed(2)}` : "",
    lines: 6,
    columns: ["Likeliest orders", "Odds", "Pick"],
    rows,
    empty: "Its game is over.",
  };
}

/** The followed seat's and the others', fog or not. The most credits' worth comes first. */
function countsPanel({frame, seat}, id, title, wanted) {
  const counts = new Map();
  for (const [index, owner, , , , views] of frame.actors) {
    const kind = game.board.kinds[index];
    if (owner < 0 || !(views & EXISTS) || !wanted(kind)) continue;
    if (!counts.has(kind)) counts.set(kind, [0, 0]);
    counts.get(kind)[owner === seat ? 0 : 1]++;
  }
  const worth = ([kind, [own, others]]) => kind.cost * (own + others);
  const ranked = [...counts].sort((a, b) => worth(b) - worth(a));
  return {
    id,
    title,
    note: ranked.length === 1 ? "1 kind" : `${ranked.length} kinds`,
    lines: 10,
    columns: ["Kind", "Own", game.players.length > 2 ? "Others" : "Enemy"],
    rows: ranked.map(([kind, both]) => ({cells: [kind.title, ...both.map(grouped)]})),
    empty: "None.",
  };
}

function panels(now) {
  return [
    ordersPanel(now),
    ...game.agent ? [choicesPanel(now)] : [],
    countsPanel(now, "units", "Units", kind => !kind.footprint),
    countsPanel(now, "buildings", "Buildings", kind => kind.footprint),
  ];
}

start({title: "OpenRA", legend: LEGEND, fog: true, open, draw, ground, panels});
