// Orbit Wars in the replay page: see rtsjax/viewer/shell.js. Rows are those of Kaggle's episodes.
const COLOURS = ["#56b4f5", "#ff9a4d", "#4fd6a0", "#e68ad8"];
const NEUTRAL = "#77819a";
const SPACE = "#070a12";
const colour = owner => COLOURS[owner] ?? NEUTRAL;
const percent = chance => `${(100 * chance).toFixed(chance > 0 && chance < 0.01 ? 1 : 0)}%`;

/** Each player's ships, those in flight included, production and planets. */
function totals(frame) {
  const players = game.names.map(() => ({ships: 0, production: 0, planets: 0}));
  for (const [, owner, , , , ships, production] of frame.planets) {
    if (owner < 0) continue;
    players[owner].ships += ships;
    players[owner].production += production;
    players[owner].planets += 1;
  }
  for (const [, owner, , , , , ships] of frame.fleets) {
    if (owner >= 0) players[owner].ships += ships;
  }
  return players;
}

function outlineGame() {
  const history = game.frames.map(totals);
  const total = (title, key) => ({title, value: (turn, player) => history[turn][player][key]});
  const charts = [total("Ships", "ships"), total("Production", "production")];
  const win = (turn, player) => game.frames[turn].win[player];
  if (game.agent) charts.push({title: "Win estimate", value: win, top: 1, topLabel: "100%"});
  const about = `${game.result} · seed ${game.seed}`;
  const colours = COLOURS.slice(0, game.names.length);
  return {about, size: [1000, 1000], times: [...game.frames.keys()], charts, colours};
}

// The pen works in tenths of a board unit, because browsers round very small fonts up.
function disc(x, y, radius, fill, stroke) {
  pen.beginPath();
  pen.arc(10 * x, 10 * y, 10 * Math.max(radius, 0), 0, 2 * Math.PI);
  Object.assign(pen, {fillStyle: fill, strokeStyle: stroke, lineWidth: 1.6});
  pen.fill();
  if (stroke) pen.stroke();
}

function label(text, x, y, {size, fill, halo}) {
  pen.font = `600 ${size}px system-ui, sans-serif`;
  Object.assign(pen, {fillStyle: fill, strokeStyle: SPACE, lineWidth: 4});
  if (halo) pen.strokeText(text, 10 * x, 10 * y);
  pen.fillText(text, 10 * x, 10 * y);
}

function drawSun(inner, outer, colours) {
  const gradient = pen.createRadialGradient(500, 500, 10 * inner, 500, 500, 10 * outer);
  colours.forEach((each, stop) => gradient.addColorStop(stop, each));
  disc(50, 50, outer, gradient);
}

function drawChoice(choice, planets, inFull) {
  const [, owner, x, y, radius] = planets.get(choice.planet);
  for (const [aim, chance] of choice.targets ?? choice.angles) {
    if (chance < 0.05 && !inFull) continue;
    const [, , toX, toY, toRadius] = choice.targets ? planets.get(aim) : [];
    const angle = choice.targets ? Math.atan2(toY - y, toX - x) : aim;
    const reach = choice.targets ? Math.hypot(toX - x, toY - y) - toRadius - 1.2 : radius + 9;
    const along = distance => [x + distance * Math.cos(angle), y + distance * Math.sin(angle)];
    pen.globalAlpha = 0.4 + 0.6 * chance;
    Object.assign(pen, {strokeStyle: colour(owner), lineWidth: 1.2 + 2.5 * chance});
    pen.setLineDash([7, 6]);
    pen.beginPath();
    for (const distance of [radius, reach]) pen.lineTo(...along(distance).map(value => 10 * value));
    pen.stroke();
    pen.setLineDash([]);
    disc(...along(reach), 0.4, colour(owner));
    pen.globalAlpha = 1;
    if (chance < 0.15 && !inFull) continue;
    label(percent(chance), ...along((radius + reach) / 2), {size: 13, fill: "#fff", halo: true});
  }
}

function drawPlanet([id, owner, x, y, radius, ships, production], {frame, pointed}) {
  if (frame.comets.includes(id)) disc(x, y, radius + 0.6, "#ffffff18", "#ffffff90");
  else if (owner >= 0) disc(x, y, radius + 0.55, colour(owner) + "26");
  disc(x, y, radius, owner < 0 ? "#2a3247" : colour(owner), colour(owner));
  const size = Math.min(17, 30 * radius / String(ships).length);
  label(ships, x, y + 0.08, {size, fill: owner < 0 ? "#cfd6e6" : SPACE});
  const beside = y + (y > 92 ? -1 : 1) * (radius + 1.4);
  label(`#${id} +${production}`, x, beside, {size: 11, fill: id === pointed ? "#fff" : NEUTRAL});
}

function drawFleet([, owner, x, y, angle, , ships]) {
  const size = 5 + 1.3 * Math.log(Math.max(ships, 1));
  pen.save();
  pen.translate(10 * x, 10 * y);
  pen.rotate(angle);
  pen.scale(size, size);
  pen.fillStyle = colour(owner);
  pen.fill(new Path2D("M1 0L-.8 .7L-.4 0L-.8-.7Z"));
  pen.restore();
  if (ships < 10) return;
  label(ships, x, y - size / 10 - 0.7, {size: 12, fill: colour(owner), halo: true});
}

/** The planets or the fleets, moved part of the way to where the next frame has them. */
function interpolate(key, {frame, number, fraction}) {
  const next = new Map(game.frames[number + 1]?.[key].map(row => [row[0], row]));
  return frame[key].map(([id, owner, x, y, ...rest]) => {
    const [, , nextX = x, nextY = y] = next.get(id) ?? [];
    return [id, owner, x + fraction * (nextX - x), y + fraction * (nextY - y), ...rest];
  });
}

function shownChoices({frame, pointed}) {
  return (frame.choices ?? []).filter(choice => pointed === null || choice.planet === pointed);
}

function drawBoard(now) {
  Object.assign(pen, {fillStyle: SPACE, lineJoin: "round"});
  pen.fillRect(0, 0, 1000, 1000);
  for (let star = 1; star < 140; star++) {
    disc(star * star * 7.548 % 100, star * 56.984 % 100, 0.05 + star % 3 * 0.03, "#ffffff38");
  }
  drawSun(9.5, 19, ["#ffc85c44", "#ffc85c00"]);
  drawSun(1, 10, ["#fff6d6", "#ffd25e"]);
  const planets = new Map(interpolate("planets", now).map(row => [row[0], row]));
  for (const choice of shownChoices(now)) drawChoice(choice, planets, now.pointed !== null);
  for (const planet of planets.values()) drawPlanet(planet, now);
  interpolate("fleets", now).forEach(drawFleet);
}

function launchRow({planet, targets, angles, hold}, frame) {
  const [, owner] = frame.planets.find(([id]) => id === planet);
  const options = (targets ?? angles).map(([aim, chance]) =>
    `→ ${targets ? "#" + aim : Math.round(aim * 180 / Math.PI) + "°"}: ${percent(chance)}`);
  const padded = [...options, "", "", ""].slice(0, 3);
  return {cells: [`Planet #${planet}`, ...padded, `hold: ${percent(hold)}`], colour: colour(owner)};
}

function panels(now) {
  const rows = totals(now.frame).map(({ships, production, planets}, player) => (
    {cells: [game.names[player], grouped(ships), production, planets], colour: colour(player)}));
  const players = {id: "players", columns: ["Player", "Ships", "Production", "Planets"], rows};
  if (!game.agent) return [players];
  players.columns.push("Win");
  rows.forEach((row, player) => row.cells.push(percent(now.frame.win[player])));
  const likeliest = shownChoices(now).sort((a, b) => a.hold - b.hold).slice(0, 5);
  const launches = likeliest.map(choice => launchRow(choice, now.frame));
  return [players, {id: "launches", title: "Likeliest launches", note: game.agent, rows: launches}];
}

function planetAt(penX, penY, {frame}) {
  const near = ([, , x, y, radius]) => Math.hypot(x - penX / 10, y - penY / 10) < radius + 1;
  return frame.planets.find(near)?.[0] ?? null;
}

start({
  title: "Orbit Wars",
  framesPerSecond: 8,
  smooth: true,
  open: outlineGame,
  draw: drawBoard,
  panels,
  pick: planetAt,
});
