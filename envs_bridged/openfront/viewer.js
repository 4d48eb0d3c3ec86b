// OpenFront in the replay page: see rtsjax/viewer/shell.js, and replays/frames.py for the data.
const SIDE = 1000; // Of the board's longer edge, in the pen's units.
const percent = chance => `${(100 * chance).toFixed(1)}%`;
const nameOf = row => game.players[row].name;
const colour = row => game.players[row].colour && `rgb(${game.players[row].colour})`;
const textRow = text => ({cells: [text]});
const barRow = (name, chance, colour) => ({cells: [name, percent(chance)], bar: chance, colour});
let terrain; // Each pixel's kind of ground.
let owners; // For each pixel, 1 + its owner's row, as a frame's `changes` have it.
let applied; // The last frame whose changes are in `owners`.

function outlineGame() {
  const [height, width] = game.shape;
  terrain = unroll(game.terrain, new Uint8Array(height * width));
  applied = Infinity; // So the next drawing starts afresh.
  const seats = game.frames[0].opinions.map((_, index) => index + 1); // Their rows.
  return {
    about: `${game.map}: ${game.result}.`,
    size: [width, height].map(length => SIDE * length / Math.max(width, height)),
    times: game.frames.map(frame => frame.turn),
    legend: `${game.legend}. Map: OpenFront, CC BY-SA 4.0.`,
    viewpoints: Object.fromEntries(seats.map(row => [row, `In the seat of ${nameOf(row)}`])),
  };
}

function drawTerritories(number) {
  const [height, width] = game.shape;
  if (number < applied) {
    owners = new Uint16Array(height * width).fill(1);
    applied = -1;
  }
  while (applied < number) unroll(game.frames[++applied].changes, owners);
  const colourOf = at =>
    owners[at] > 1 ? game.players[owners[at] - 1].colour : game.ground[terrain[at]];
  const onBorder = at => owners[at + 1] !== owners[at] || owners[at + width] !== owners[at];
  drawGrid(width, height, colourOf, at => owners[at] > 1 && onBorder(at) ? 0.6 : 1);
}

function drawHeat({heat, columns}, side) {
  const blocks = heat.reduce((sum, count, index) => index % 2 ? sum + count : sum, 0);
  unroll(heat, new Uint8Array(blocks)).forEach((level, block) => {
    if (!level) return;
    pen.fillStyle = `rgba(255, 40, 160, ${level / 25})`;
    const [x, y] = [block % columns, Math.floor(block / columns)];
    pen.fillRect(x * side + 1, y * side + 1, side - 2, side - 2);
  });
}

function drawBoard({frame, number, player}) {
  const tile = SIDE / Math.max(...game.shape) / game.step;
  const opinion = frame.opinions[player - 1];
  drawTerritories(number);
  if (opinion?.heat) drawHeat(opinion, tile * game.block);
  pen.font = "bold 14px sans-serif";
  for (const [kind, row, x, y] of frame.units) {
    pen.beginPath();
    pen.arc(x * tile, y * tile, 10, 0, 2 * Math.PI);
    pen.fillStyle = colour(row);
    pen.fill();
    pen.stroke();
    pen.fillStyle = "black";
    pen.fillText(game.marks[kind], x * tile, y * tile + 1);
  }
}

function policyPanels(opinion) {
  const policy = {id: "policy", title: "Policy", note: game.agent};
  if (!opinion) return [{...policy, rows: [textRow("Out of the game")]}];
  const estimate = textRow(`Value ${opinion.value}, win ${percent(opinion.win)}`);
  policy.rows = [estimate, ...opinion.orders.map(([name, chance]) => barRow(name, chance))];
  if (!opinion.aim) return [policy];
  const rows = opinion.targets.map(([row, chance]) => barRow(nameOf(row), chance, colour(row)));
  return [policy, {id: "targets", title: "Likeliest targets", note: `of ${opinion.aim}`, rows}];
}

function panels({frame, player}) {
  const leaders = frame.leaders.map(([place, row, land, troops, gold]) => ({
    cells: [`${place}. ${nameOf(row)}`, `${land.toFixed(1)}%`, grouped(troops), grouped(gold)],
    colour: colour(row),
  }));
  return [
    {id: "players", columns: ["Player", "Land", "Troops", "Gold"], rows: leaders},
    ...game.agent ? policyPanels(frame.opinions[player - 1]) : [],
    {id: "orders", title: "Orders given before the next frame", rows: frame.orders.map(textRow)},
  ];
}

function caption({frame, player}) {
  const order = frame.opinions[player - 1]?.site;
  return order ? `Pink on the map: sites of ${order}` : "";
}

start({title: "OpenFront", open: outlineGame, draw: drawBoard, panels, caption});
