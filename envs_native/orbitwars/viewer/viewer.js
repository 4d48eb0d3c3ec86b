// Orbit Wars' drawing: see docs/drawing.md. Planets and fleets are rows of Kaggle's episodes.
const SPACE = "#070a12";
const BLOCKED = "#ff6b72";
const FLEET = new Path2D("M1 0L-.8 .7L-.4 0L-.8-.7Z");
const RANK = {garrison: 4, chance: 3, order: 2, fleet: 1, id: 0}; // Who gets a crowded place.
const ENDS = {sun: "the sun", edge: "the edge"};
const LEGEND = `A planet shows its garrison, with its id and production beside it. Comets have a
  white ring. A faint line leads from each fleet to where it will land, and ends in a cross if it is
  lost. The followed seat's launches of this turn are arrows, red if blocked. White dashes are the
  policy's choices.`;
let flights; // By the fleet's id.
let launches; // By the turn.
let refusals; // By the turn.

function readFlights() {
  const all = game.board.flights.map(([id, owner, source, ships, launched, ended, end, x, y]) => (
    {id, owner, source, ships, launched, ended, end, x, y}));
  flights = new Map(all.map(flight => [flight.id, flight]));
  launches = Map.groupBy(all, flight => flight.launched);
  refusals = Map.groupBy(game.board.refusals, refusal => refusal.step);
}

const ownLaunches = ({number, seat}) => launches.get(number)?.filter(f => f.owner === seat) ?? [];
const ownRefusals = ({number, seat}) => refusals.get(number)?.filter(r => r.player === seat) ?? [];
const nameEnd = ({end}) => end === null ? "?" : ENDS[end] ?? `#${end}`;
const countShips = ships => `${grouped(ships)} ship${ships === 1 ? "" : "s"}`;

/** The planets or the fleets, moved part of the way to where the next frame has them. */
function interpolate(key, {frame, number, fraction}) {
  const next = new Map(game.frames[number + 1]?.[key].map(row => [row[0], row]));
  return frame[key].map(([id, owner, x, y, ...rest]) => {
    const [, , nextX = x, nextY = y] = next.get(id) ?? [];
    return [id, owner, x + fraction * (nextX - x), y + fraction * (nextY - y), ...rest];
  });
}

/** The planet's that is pointed at, or else the followed seat's, the likeliest to launch first. */
function shownChoices({frame, pointed, seat}) {
  const owners = new Map(frame.planets.map(([id, owner]) => [id, owner]));
  const choices = frame.choices ?? [];
  const one = choices.filter(({planet}) => planet === pointed);
  const shown = one.length ? one : choices.filter(({planet}) => owners.get(planet) === seat);
  return shown.toSorted((a, b) => a.hold - b.hold);
}

function disc(x, y, radius, fill, stroke) {
  pen.beginPath();
  pen.arc(x, y, Math.max(radius, 0), 0, 2 * Math.PI);
  Object.assign(pen, {fillStyle: fill, strokeStyle: stroke});
  pen.fill();
  if (stroke) pen.stroke();
}

function line(points, stroke, width) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  Object.assign(pen, {strokeStyle: stroke, lineWidth: width});
  pen.stroke();
}

function cross(x, y, stroke, pixel) {
  const arm = 4 * pixel;
  line([[x - arm, y - arm], [x + arm, y + arm]], stroke, 1.5 * pixel);
  line([[x - arm, y + arm], [x + arm, y - arm]], stroke, 1.5 * pixel);
}

function dart(x, y, angle, size, fill) {
  pen.save();
  pen.translate(x, y);
  pen.rotate(angle);
  pen.scale(size, size);
  pen.fillStyle = fill;
  pen.fill(FLEET);
  pen.restore();
}

function drawSky() {
  pen.fillStyle = "#0b1020";
  pen.fillRect(0, 0, 100, 100);
  const sun = pen.createRadialGradient(50, 50, 0, 50, 50, 14);
  const stops = [[0, "#fff6d6"], [10 / 14, "#ffd25e"], [10.05 / 14, "#ffc85c44"], [1, "#ffc85c00"]];
  for (const stop of stops) sun.addColorStop(...stop);
  disc(50, 50, 14, sun);
  thing({id: "sun", x: 50, y: 50, radius: 10, text: () => "The sun, which destroys fleets"});
}

function describePlanet([id, owner, , , , ships, production], frame) {
  const inbound = frame.fleets.map(([fleet]) => flights.get(fleet)).filter(f => f?.end === id);
  const arrivals = inbound.sort((a, b) => a.ended - b.ended).map(flight =>
    `Turn ${flight.ended}: ${grouped(flight.ships)} of ${nameOf(flight.owner)} land`);
  return [
    `${frame.comets.includes(id) ? "Comet" : "Planet"} #${id}, ${nameOf(owner)}`,
    `${countShips(ships)}, production ${production}`,
    ...arrivals.slice(0, 6),
    ...arrivals.length > 6 ? [`and ${arrivals.length - 6} more`] : [],
  ].join("\n");
}

function drawPlanet(row, {frame, pixel}) {
  const [id, owner, x, y, radius, ships, production] = row;
  const fill = owner < 0 ? "#333d57" : colour(owner);
  const comet = frame.comets.includes(id);
  const extent = Math.max(radius, 7 * pixel);
  pen.lineWidth = pixel;
  if (comet) disc(x, y, extent + 4 * pixel, "#ffffff18", "#ffffffb0");
  disc(x, y, radius, fill, colour(owner));
  const fitting = Math.min(1, 2.4 / String(ships).length) * radius / pixel;
  const size = Math.min(Math.max(fitting, 11), 15);
  const ink = owner < 0 ? "#e0e6f2" : SPACE;
  label(ships, x, y, {rank: RANK.garrison, size, fill: ink, plate: fill});
  keepClear(x, y, radius, RANK.garrison);
  const caption = {rank: RANK.id, size: 10, fill: "#9aa4bb", beside: extent + comet * 4 * pixel};
  label(`#${id} +${production}`, x, y, caption);
  thing({id, x, y, radius: extent, text: () => describePlanet(row, frame)});
}

function describeFleet([id, owner, , , , source, ships]) {
  const flight = flights.get(id);
  const verb = ENDS[flight?.end] ? "Is lost at" : "Lands on";
  const fate = flight?.ended && `${verb} ${nameEnd(flight)} at turn ${flight.ended}`;
  const fleet = `Fleet of ${nameOf(owner)}\n${countShips(ships)}, from #${source}`;
  return `${fleet}\n${fate || "Still in flight when the record ends"}`;
}

function drawCourse([id, owner, x, y], {pointed, pixel}) {
  const flight = flights.get(id);
  if (!flight?.ended) return;
  const lit = pointed === `fleet ${id}` || pointed === flight.end;
  const stroke = colour(owner) + (lit ? "ff" : "48");
  line([[x, y], [flight.x, flight.y]], stroke, pixel);
  if (ENDS[flight.end]) cross(flight.x, flight.y, colour(owner), pixel);
  else disc(flight.x, flight.y, 2 * pixel, stroke);
}

function drawFleet(row, {pixel}) {
  const [id, owner, x, y, angle, , ships] = row;
  const size = (3.5 + 0.8 * Math.log(Math.max(ships, 1))) * pixel;
  dart(x, y, angle, size, colour(owner));
  const rank = RANK.fleet + ships / (ships + 100); // The larger ones first.
  label(ships, x, y, {rank, size: 10, fill: colour(owner), beside: 0.8 * size});
  keepClear(x, y, 0.7 * size, RANK.fleet);
  thing({id: `fleet ${id}`, x, y, radius: size, text: () => describeFleet(row)});
}

function drawChoice(choice, planets, {pointed, pixel}) {
  const [, , x, y, radius] = planets.get(choice.planet);
  const inFull = pointed === choice.planet;
  for (const [aim, chance] of choice.targets ?? choice.angles) {
    if (chance < 0.05 && !inFull) continue;
    const [, , toX, toY, toRadius] = choice.targets ? planets.get(aim) : [];
    const angle = choice.targets ? Math.atan2(toY - y, toX - x) : aim;
    const reach = choice.targets ? Math.hypot(toX - x, toY - y) - toRadius - 1 : radius + 9;
    // To its right, so that two planets that aim at each other have a line and a label each.
    const along = (length, aside = 3 * pixel) => [
      x + length * Math.cos(angle) - aside * Math.sin(angle),
      y + length * Math.sin(angle) + aside * Math.cos(angle),
    ];
    const stroke = `rgba(255, 255, 255, ${0.35 + 0.55 * chance})`;
    pen.setLineDash([4 * pixel, 4 * pixel]);
    line([along(radius), along(reach)], stroke, (0.8 + chance) * pixel);
    pen.setLineDash([]);
    dart(...along(reach), angle, 4 * pixel, stroke);
    const middle = along((radius + reach) / 2, 14 * pixel);
    if (chance >= 0.15 || inFull) label(percent(chance), ...middle, {rank: RANK.chance});
  }
}

/** What the followed seat did in this turn. */
function drawAction(planets, now) {
  const arrow = (source, toX, toY, stroke) => {
    const [, , x = toX, y = toY] = planets.get(source) ?? [];
    line([[x, y], [toX, toY]], stroke, 2 * now.pixel);
    const along = share => [x + share * (toX - x), y + share * (toY - y)];
    dart(...along(0.8), Math.atan2(toY - y, toX - x), 6 * now.pixel, stroke);
    return along(0.5);
  };
  for (const {source, ships, x, y} of ownLaunches(now)) {
    const fill = colour(now.seat);
    label(`sends ${ships}`, ...arrow(source, x, y, fill), {rank: RANK.order, fill});
  }
  for (const {source, target} of ownRefusals(now).filter(({target}) => planets.has(target))) {
    const [, , x, y] = planets.get(target);
    label("blocked", ...arrow(source, x, y, BLOCKED), {rank: RANK.order, fill: BLOCKED});
  }
}

function drawBoard(now) {
  const planets = new Map(interpolate("planets", now).map(row => [row[0], row]));
  const fleets = interpolate("fleets", now);
  drawSky();
  for (const fleet of fleets) drawCourse(fleet, now);
  if (!now.playing) drawAction(planets, now);
  for (const choice of shownChoices(now)) drawChoice(choice, planets, now);
  for (const planet of planets.values()) drawPlanet(planet, now);
  for (const fleet of fleets) drawFleet(fleet, now);
}

function actionPanel(now) {
  const garrisons = new Map(now.frame.planets.map(row => [row[0], row[5]]));
  const sent = ownLaunches(now).sort((a, b) => b.ships - a.ships).map(flight => {
    const size = `${grouped(flight.ships)} of ${grouped(garrisons.get(flight.source) ?? 0)}`;
    const arrival = flight.ended ? `${ENDS[flight.end] ? "lost" : "lands"} at ${flight.ended}` : "";
    return {cells: [`#${flight.source} → ${nameEnd(flight)}`, size, arrival]};
  });
  const refused = ownRefusals(now).map(({text, target}) => (
    {cells: [`${target === null ? "Ignored" : "Blocked"}: ${text}`]}));
  const empty = now.number === game.frames.length - 1 ? "The record ends here" : "No launch";
  const note = sent.length ? "ships sent, of the garrison" : "";
  return {id: "action", title: "Action taken", note, rows: [...refused, ...sent], empty};
}

function choiceRow({planet, targets, angles, hold}, pointed) {
  const likeliest = (targets ?? angles).slice(0, planet === pointed ? Infinity : 2);
  const options = likeliest.map(([aim, chance]) =>
    `${targets ? "#" + aim : Math.round(aim * 180 / Math.PI) + "°"}:\xa0${percent(chance)}`);
  const launch = `Planet #${planet}${options.length ? " → " : ""}${options.join(", ")}`;
  return {cells: [launch, `hold: ${percent(hold)}`], bar: 1 - hold};
}

function panels(now) {
  if (!game.agent) return [actionPanel(now)];
  const rows = shownChoices(now).map(choice => choiceRow(choice, now.pointed));
  const empty = "No planet can launch";
  return [actionPanel(now), {id: "choices", title: "The policy's choices", rows, empty}];
}

start({
  title: "Orbit Wars",
  legend: LEGEND,
  smooth: true,
  open: readFlights,
  draw: drawBoard,
  panels,
});
