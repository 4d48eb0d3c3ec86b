// OpenRA in the replay page: see rtsjax/viewer/shell.js, and bridge/FrameRecorder.cs for the data.
// The pen works in cells. Player 0 is the view without fog.
const ORE = [226, 190, 70];
const NEUTRAL = [190, 190, 190];
const SCENERY = {name: "Scenery", colour: [16, 38, 18]};
const LIGHT = [1, 0.5, 0]; // In sight, under fog, and unexplored.
const RADIUS = {infantry: 0.3, vehicle: 0.55, aircraft: 0.75};
const ARROW = [[0, -1], [1, 1], [-1, 1], [0, -1]];
const EXISTS = 1; // The bit of an actor's `views` that a mere memory of it lacks.
const VALUES = ["Cash", "Assets", "Army"];
const LEGEND = `■ building, ● vehicle or ship, • infantry, ▲ aircraft. Ore is yellow, and gems
  are violet. A bar shows what is left of a damaged thing. Point at anything for its name.`;
const colour = seat => `rgb(${game.players[seat].colour})`;
const cells = runs => unroll(runs, new Uint16Array(game.width * game.height));

function outlineGame() {
  const chart = (title, key) => ({title, value: (at, seat) => game.frames[at].values[seat][key]});
  return {
    about: `${game.map}: ${game.result}.`,
    size: [game.width, game.height],
    times: game.frames.map(frame => frame.tick),
    legend: LEGEND,
    viewpoints: ["No fog", ...game.players.map(({name}) => `Seen by ${name}`)],
    charts: VALUES.map(chart),
    colours: game.players.map((_, seat) => colour(seat)),
  };
}

function readActor([kind, owner, x, y, health, views]) {
  return {kind: game.kinds[kind], owner: game.players[owner], x: x / 10, y: y / 10, health, views};
}

/** What the player knows of each cell and actor. Buildings come first, to lie under the units. */
function sight({frame, player}) {
  const [ground, scenery, changes] = [game.ground, game.scenery, frame.changes].map(cells);
  const terrainOf = cell =>
    scenery[cell] ? SCENERY : game.terrains[changes[cell] ? changes[cell] - 1 : ground[cell]];
  const actors = frame.actors.map(readActor).filter(({views}) => views >> player & 1);
  actors.sort((a, b) => (a.kind.shape !== "building") - (b.kind.shape !== "building"));
  return {terrainOf, fog: cells(frame.fogs[player - 1] ?? []), actors};
}

function drawActor({kind, owner, x, y, health, views}) {
  const across = RADIUS[kind.shape] ?? kind.width / 2 - 0.1;
  const down = RADIUS[kind.shape] ?? kind.height / 2 - 0.1;
  pen.beginPath();
  if (kind.shape === "building") pen.rect(x - across, y - down, 2 * across, 2 * down);
  else if (kind.shape !== "aircraft") pen.arc(x, y, across, 0, 2 * Math.PI);
  else for (const [u, v] of ARROW) pen.lineTo(x + u * across, y + v * down);
  pen.fillStyle = `rgba(${owner?.colour ?? NEUTRAL}, ${views & EXISTS ? 1 : 0.5})`;
  pen.fill();
  pen.stroke();
  pen.fillStyle = "black";
  if (across > 0.8) pen.fillText(kind.name, x, y, 2 * across);
  if (health >= 100) return;
  pen.fillRect(x - across, y - down - 0.3, 2 * across, 0.25);
  pen.fillStyle = `hsl(${1.2 * health} 100% 50%)`;
  pen.fillRect(x - across, y - down - 0.3, 2 * across * health / 100, 0.25);
}

function drawBoard(now) {
  const {terrainOf, fog, actors} = sight(now);
  const colourOf = cell => terrainOf(cell).name === "Ore" ? ORE : terrainOf(cell).colour;
  drawGrid(game.width, game.height, colourOf, cell => LIGHT[fog[cell]]);
  Object.assign(pen, {lineWidth: 0.08, font: "0.85px sans-serif"});
  actors.forEach(drawActor);
}

function caption(now) {
  if (!now.pointed) return "";
  const {x, y} = now.pointed;
  const {terrainOf, fog, actors} = sight(now);
  const cell = Math.floor(y) * game.width + Math.floor(x);
  const actor = actors.findLast(each =>
    Math.abs(each.x - x) < each.kind.width / 2 && Math.abs(each.y - y) < each.kind.height / 2);
  if (!actor) return fog[cell] === 2 ? "Unexplored" : terrainOf(cell)?.name;
  const {kind, owner, health, views} = actor;
  const name = `${kind.title ?? kind.name} (${kind.name}), ${owner?.name ?? "neutral"}`;
  return `${name}, ${health}%${views & EXISTS ? "" : ", as last seen"}`;
}

function panels({frame}) {
  const rows = game.players.map(({name, faction}, seat) => (
    {cells: [`${name} (${faction})`, ...frame.values[seat].map(grouped)], colour: colour(seat)}));
  return [{id: "players", columns: ["Player", ...VALUES], rows}];
}

function nameTime(tick) {
  const seconds = Math.floor(tick * game.timestep / 1000);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}, tick ${tick}`;
}

start({
  title: "OpenRA",
  clock: "tick",
  nameTime,
  open: outlineGame,
  draw: drawBoard,
  panels,
  pick: (x, y) => ({x, y}), // The place, so that the caption follows what passes under it.
  caption,
});
