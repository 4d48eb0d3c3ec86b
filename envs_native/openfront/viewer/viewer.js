// OpenFront in the replay page. story.py tells the game, and the board is in tiles.
const DARK = "#0a0d14";
const OPTIONS = 5; // Orders whose chances are listed.
const LIKELY = 0.05; // A target with a smaller chance is not marked on the map.
const ROOM = 1.4; // Pixels from a name to the edge of its land that each letter needs.
const RANKS = {name: 0, attack: 2, seat: 3, policy: 4, mark: 5}; // Of labels.
const CIRCLE = "M-1 0A1 1 0 0 0 1 0A1 1 0 0 0-1 0Z";
const SIGHT = `${CIRCLE}M0 .4V1.5M0-.4V-1.5M.4 0H1.5M-.4 0H-1.5`;

// Each kind of unit has its sign in the legend, and its shape.
const star = points => Array.from({length: 2 * points}, (_, corner) => {
  const [angle, length] = [Math.PI * corner / points, corner % 2 ? 0.55 : 1.5];
  return `${corner ? "L" : "M"}${length * Math.sin(angle)} ${-length * Math.cos(angle)}`;
}).join("") + "Z";
const STRUCTURES = {
  "city": ["●", CIRCLE],
  "defense post": ["▼", "M-1-.8H1L0 1.1Z"],
  "factory": ["■", "M-.85-.85H.85V.85H-.85Z"],
  "missile silo": ["▲", "M-1 .8H1L0-1.1Z"],
  "SAM launcher": ["✚", "M-.35-1h.7v.65H1v.7H.35V1h-.7V.35H-1v-.7h.65Z"],
  "port": ["◆", "M0-1.15L1.15 0L0 1.15L-1.15 0Z"],
};
const MOVERS = {
  "warship": ["▬", "M-1.5-.5H1.5V.5H-1.5Z"],
  "boat": ["►", "M-.9-.9L1.2 0L-.9 .9Z"],
  "atom bomb": ["✦", star(4)],
  "hydrogen bomb": ["★", star(5)],
  "MIRV": ["✸", star(8)],
};
const UNITS = {...STRUCTURES, ...MOVERS};

let terrain; // Each pixel's kind of ground.
let owners; // For each pixel, 2 + its owner, or 1 if it has none.
let applied; // The last frame whose changes are in `owners`.

const targetName = player => player === null ? "free land" : nameOf(player);
const figure = (player, curve, {number}) => game.players[player].curves[curve][number] ?? 0;
const opinionOf = ({frame, seat}) => frame.opinions[seat];
const ifOrder = ({order, chance}) => `if ${order} (${percent(chance)})`;
const alliesOf = ({frame, seat}) =>
  frame.alliances.filter(([human]) => human === seat).map(([, ally]) => ally);
const attacksOf = ({frame, seat}) => frame.attacks.filter(({by, on}) => by === seat || on === seat);
const targetsOf = now => opinionOf(now)?.aim?.targets.filter(([, odds]) => odds >= LIKELY) ?? [];
const ordersOf = ({frame, seat}) => frame.orders.filter(({by}) => by === seat);

function openMap() {
  const [height, width] = game.board.shape;
  terrain = unroll(game.board.terrain, new Uint8Array(height * width));
  applied = Infinity; // So the next drawing starts afresh.
}

/** Where a player's name goes, or undefined if none of its land is drawn. */
function homeOf(player, {frame}) {
  return frame.names.find(([owner]) => owner === player)?.slice(1, 3);
}

/** Each block's level of heat, row by row. */
function heatOf(site) {
  const [rows, columns] = game.board.blocks;
  return unroll(site.heat, new Uint8Array(rows * columns));
}

function describePlayer(player, now) {
  const ally = alliesOf(now).includes(player) ? `, allied with ${nameOf(now.seat)}` : "";
  const aim = opinionOf(now)?.aim;
  const target = aim?.targets.find(([each]) => each === player);
  return [
    `${nameOf(player)}, a ${game.board.kinds[player]}${ally}`,
    `${grouped(figure(player, "Land %", now))}% of the land`,
    `${grouped(figure(player, "Troops", now))} troops`,
    `${grouped(figure(player, "Gold", now))} gold`,
    ...target ? [`Target: ${percent(target[1])} ${ifOrder(aim)}`] : [],
  ].join("\n");
}

function describeUnit({kind, owner, goal, level, troops}) {
  const name = game.board.units[kind];
  return [
    `${nameOf(owner)}'s ${name}`,
    ...name in STRUCTURES ? [level ? `Level ${level}` : "Being built"] : [],
    ...troops ? [`${grouped(troops)} troops`] : [],
    ...goal ? [`Bound for ${goal.join(", ")}`] : [],
  ].join("\n");
}

function describeGround(x, y, now) {
  const {shape, step, block, blocks, hottest} = game.board;
  const pixel = Math.floor(y / step) * shape[1] + Math.floor(x / step);
  const unowned = ["Water", "Free plains", "Free highland", "Free mountain"][terrain[pixel]];
  const lines = [owners[pixel] > 1 ? describePlayer(owners[pixel] - 2, now) : unowned];
  const site = opinionOf(now)?.site;
  const level = site && heatOf(site)[Math.floor(y / block) * blocks[1] + Math.floor(x / block)];
  if (level) lines.push(`Site: about ${percent(site.peak * level / hottest)} ${ifOrder(site)}`);
  return [...lines, `At ${Math.floor(x)}, ${Math.floor(y)}`].join("\n");
}

/** Stroke a path with a dark edge, which shows on any colour. `width` is in the board's units. */
function strokeEdged(path, stroke, width) {
  Object.assign(pen, {strokeStyle: DARK, lineWidth: 2 * width});
  pen.stroke(path);
  Object.assign(pen, {strokeStyle: stroke, lineWidth: width});
  pen.stroke(path);
}

/** An SVG path around the origin, enlarged, turned and moved to x and y. */
function outline(shape, x, y, size, angle = 0) {
  const [across, down] = [size * Math.cos(angle), size * Math.sin(angle)];
  const path = new Path2D();
  path.addPath(new Path2D(shape), {a: across, b: down, c: -down, d: across, e: x, f: y});
  return path;
}

/** One of the policy's white marks, which no label may cover. */
function drawMark(shape, [x, y], radius, {pixel}) {
  strokeEdged(outline(shape, x, y, radius), "#fff", 2 * pixel);
  keepClear(x, y, radius, RANKS.mark);
}

function drawTerritories({number}) {
  const [height, width] = game.board.shape;
  if (number < applied) {
    owners = new Uint16Array(height * width).fill(1);
    applied = -1;
  }
  while (applied < number) unroll(game.frames[++applied].changes, owners);
  const colours = game.players.map((_, player) => rgb(player));
  const colourOf = at => owners[at] > 1 ? colours[owners[at] - 2] : game.board.ground[terrain[at]];
  const onBorder = at => owners[at + 1] !== owners[at] || owners[at + width] !== owners[at];
  drawGrid(width, height, colourOf, at => owners[at] > 1 && onBorder(at) ? 0.6 : 1);
}

/** Those who matter to the seat are always named, and others if their land has room. */
function drawNames(now) {
  const {frame, seat, pixel} = now;
  const allies = alliesOf(now);
  const foes = attacksOf(now).flatMap(({by, on}) => [by, on]);
  const targets = targetsOf(now).map(([player]) => player); // They are named with their odds.
  for (const [player, x, y, room] of frame.names) {
    const text = nameOf(player) + (allies.includes(player) ? " (ally)" : "");
    const matters = [seat, ...allies, ...foes].includes(player);
    const share = figure(player, "Land %", now) / 100;
    const rank = player === seat ? RANKS.seat : RANKS.name + matters + share;
    const size = Math.min(room / pixel / 2.5, 15);
    const fits = room / pixel >= ROOM * Math.max(text.length, 5);
    if ((matters || fits) && !targets.includes(player)) label(text, x, y, {rank, size});
    if (room < 4 * pixel) { // Too small to point into.
      thing({id: `player ${player}`, x, y, radius: room, text: () => describePlayer(player, now)});
    }
  }
}

/** Structures stand at least 15 tiles apart, so markers of this size leave the land in view. */
function drawUnits({frame, pixel}) {
  frame.units.forEach((unit, index) => {
    const name = game.board.units[unit.kind];
    const moves = name in MOVERS;
    const radius = Math.min(Math.max(3.5, (moves ? 3.5 : 2) * pixel), 7 * pixel);
    const [x, y] = unit.at;
    if (unit.goal && name !== "warship") {
      Object.assign(pen, {strokeStyle: colour(unit.owner), lineWidth: pixel});
      pen.setLineDash([2 * pixel, 3 * pixel]);
      pen.stroke(new Path2D(`M${unit.at}L${unit.goal}`));
      pen.setLineDash([]);
    }
    const marker = outline(UNITS[name][1], x, y, radius);
    pen.fillStyle = moves ? colour(unit.owner) : DARK;
    Object.assign(pen, {strokeStyle: moves ? DARK : colour(unit.owner), lineWidth: radius / 2});
    pen.stroke(marker);
    pen.fill(marker);
    thing({id: `unit ${index}`, x, y, radius, text: () => describeUnit(unit)});
  });
}

/** An arrow across each front, in the attacker's colour, towards the heart of the defender. */
function drawAttacks(now) {
  const {pixel} = now;
  attacksOf(now).forEach(({by, on, troops, at}, index) => {
    const home = homeOf(on, now);
    if (!at || !home) return;
    const [x, y] = at;
    const angle = Math.atan2(home[1] - y, home[0] - x);
    const arrow = outline("M-12-3H2V-8L14 0L2 8V3H-12Z", x, y, pixel, angle);
    Object.assign(pen, {fillStyle: colour(by), strokeStyle: DARK, lineWidth: 2 * pixel});
    pen.fill(arrow);
    pen.stroke(arrow);
    label(grouped(troops), x, y, {rank: RANKS.attack, plate: DARK, beside: 13 * pixel});
    const text = () => `${nameOf(by)} attacks ${nameOf(on)}\n${grouped(troops)} troops`;
    thing({id: `attack ${index}`, x, y, radius: 10 * pixel, text});
  });
}

/** A cross where an order of this decision points. */
function drawOrders(now) {
  for (const order of ordersOf(now).filter(({at, later}) => at && !later)) {
    const [x, y] = order.at;
    const radius = 11 * now.pixel; // It stands out from under the heat.
    const cross = outline("M-1-1L1 1M-1 1L1-1", x, y, radius);
    strokeEdged(cross, colour(now.seat), 3 * now.pixel);
    const style = {rank: RANKS.seat, fill: DARK, plate: colour(now.seat), beside: radius};
    label(order.name, x, y, style);
    thing({id: `order ${order.at}`, x, y, radius, text: () => `Order given: ${orderText(order)}`});
  }
}

/** A white square on each block, larger for a likelier one, and a ring on the likeliest. */
function drawHeat(site, now) {
  const {pixel} = now;
  const {block, blocks, hottest} = game.board;
  const squares = new Path2D();
  heatOf(site).forEach((level, index) => {
    if (!level) return;
    const side = 0.7 * block * Math.sqrt(level / hottest);
    const [row, column] = [Math.floor(index / blocks[1]), index % blocks[1]];
    squares.rect((column + 0.5) * block - side / 2, (row + 0.5) * block - side / 2, side, side);
  });
  Object.assign(pen, {fillStyle: "#fff", strokeStyle: DARK});
  pen.lineWidth = Math.min(2 * pixel, block / 5);
  pen.stroke(squares);
  pen.fill(squares);
  const radius = Math.max(0.8 * block, 9 * pixel);
  drawMark(CIRCLE, site.best, radius, now);
  const text = `${percent(site.peak)} ${ifOrder(site)}`;
  label(text, ...site.best, {rank: RANKS.policy, plate: DARK, beside: radius + 2 * pixel});
}

/** A sight on each likely target. The likeliest also says of which order. */
function drawTargets(now) {
  const radius = 9 * now.pixel;
  targetsOf(now).forEach(([player, chance], place) => {
    const home = homeOf(player, now);
    if (!home) return;
    drawMark(SIGHT, home, radius, now);
    const order = place ? "" : ` ${ifOrder(opinionOf(now).aim)}`;
    const text = `${nameOf(player)} ${percent(chance)}${order}`;
    label(text, ...home, {rank: RANKS.policy, plate: DARK, beside: 1.6 * radius});
  });
}

function drawMap(now) {
  pen.lineJoin = "round";
  drawTerritories(now);
  drawNames(now);
  drawUnits(now);
  drawAttacks(now);
  drawOrders(now);
  const site = opinionOf(now)?.site;
  if (site) drawHeat(site, now);
  drawTargets(now);
}

function isOut({seat, number}) {
  const turn = game.players[seat].eliminated_at;
  return turn !== null && turn <= game.times[number];
}

function orderText({name, unit, player, at, later}) {
  const words = [
    later && `later, at turn ${later}:`,
    name,
    unit,
    player !== undefined && nameOf(player),
    at && `at ${at.join(", ")}`,
  ];
  return words.filter(Boolean).join(" ");
}

/** The seat's orders up to the next frame. The first is that of this decision, if only `wait`. */
function decisionOf(now) {
  const orders = ordersOf(now);
  const last = now.number === game.frames.length - 1;
  const decides = game.players[now.seat].seated && !isOut(now) && !last;
  return decides && orders.every(order => order.later) ? [{name: "wait"}, ...orders] : orders;
}

function actionPanel(now) {
  const row = order => ({cells: [orderText(order), order.amount ?? ""], player: order.player});
  return {
    id: "action",
    title: "Action taken",
    rows: decisionOf(now).map(row),
    empty: isOut(now) ? "Out of the game" : "None",
  };
}

/** The likeliest orders. One that was given is marked, and is listed however unlikely. */
function choicesPanel(now) {
  const opinion = opinionOf(now);
  const panel = {id: "choices", title: "The policy's choices"};
  if (!opinion) {
    return {...panel, empty: isOut(now) ? "Out of the game" : "The policy was not asked"};
  }
  const given = decisionOf(now)[0]?.name;
  const listed = opinion.orders.slice(0, OPTIONS);
  if (given && !listed.some(([name]) => name === given)) {
    listed.splice(OPTIONS - 1, 1, [given, new Map(opinion.orders).get(given) ?? 0]);
  }
  const row = ([name, chance]) =>
    ({cells: [name === given ? `${name} ✓` : name, percent(chance)], bar: chance});
  return {...panel, note: `value ${opinion.value.toFixed(2)}`, rows: listed.map(row)};
}

function targetsPanel(now) {
  const {aim, site} = opinionOf(now) ?? {};
  const row = (order, target, chance) =>
    ({cells: [`${target}, ${ifOrder(order)}`, percent(chance)], bar: chance});
  const aimRow = ([player, chance]) => ({...row(aim, targetName(player), chance), player});
  return {
    id: "targets",
    title: "Likeliest targets",
    rows: [
      ...aim?.targets.map(aimRow) ?? [],
      ...site ? [row(site, `at ${site.best.join(", ")}`, site.peak)] : [],
    ],
    empty: "No likely order has a target",
  };
}

function frontsPanel(now) {
  const attacks = attacksOf(now).sort((a, b) => b.troops - a.troops);
  const attackRow = ({by, on, troops}) => by === now.seat
    ? {cells: [`attacking ${targetName(on)}`, grouped(troops)], player: on}
    : {cells: [`attacked by ${nameOf(by)}`, grouped(troops)], player: by};
  const allyRow = player => ({cells: [`allied with ${nameOf(player)}`], player});
  return {
    id: "fronts",
    title: "Attacks and allies",
    note: "troops",
    rows: [...attacks.map(attackRow), ...alliesOf(now).map(allyRow)],
    empty: "None",
  };
}

const panels = now => game.agent
  ? [actionPanel(now), choicesPanel(now), targetsPanel(now), frontsPanel(now)]
  : [actionPanel(now), frontsPanel(now)];

const signs = Object.entries(UNITS).map(([name, [sign]]) => `${sign}\u00a0${name}`).join(", ");
start({
  title: "OpenFront",
  legend: `${signs}. Arrows are attacks, and ✕ is where the order points. `
    + "White rings and squares are the policy's likely targets and sites.",
  open: openMap,
  draw: drawMap,
  ground: describeGround,
  panels,
});
