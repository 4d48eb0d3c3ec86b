// The board's text. It keeps its size under any zoom, and none of it covers another or is cut.
const SMALLEST_TEXT = 10; // Pixels.
// Where a label may move to, in half its width and half its height.
const CORNERS = [[0.8, 0.8], [-0.8, 0.8], [0.8, -0.8], [-0.8, -0.8]];
const BESIDE = [[0, 1], [0, -1], [1, 0], [-1, 0], ...CORNERS];
const NEAR = [[0, 0], [0, -0.5], [0, 0.5], ...BESIDE, [0, 2], [0, -2], [1.5, 0], [-1.5, 0]];
const textWidths = new Map();
let labels = []; // Those of the last drawing.

/** For a game's drawing: text at a place of the board. docs/drawing.md has the options. */
function label(text, x, y, options = {}) {
  const {rank = 0, size = 11, fill = "#fff", halo = true, ...placing} = options;
  const pixels = Math.max(Math.round(size), SMALLEST_TEXT);
  labels.push({text: String(text), x, y, rank, size: pixels, fill, halo, ...placing});
}

/** For a game's drawing: a disc that labels of a lower rank keep off. */
function keepClear(x, y, radius, rank) {
  labels.push({x, y, radius, rank});
}

const fontOf = size => `600 ${size}px system-ui, sans-serif`;

function textWidth(text, size) {
  const key = `${size} ${text}`;
  if (!textWidths.has(key)) {
    pen.font = fontOf(size);
    textWidths.set(key, pen.measureText(text).width);
  }
  return textWidths.get(key);
}

/** The first free box for a label, as its middle and half its sides in pixels. */
function place({text, size, beside = null, ...at}, taken) {
  const [x, y] = toScreen(at.x, at.y);
  const [across, down] = [textWidth(text, size) / 2 + 2, size / 2 + 1];
  const inView = x >= 0 && x <= camera.width && y >= 0 && y <= camera.height;
  if (!inView || 2 * across > camera.width) return null;
  const gap = (beside ?? 0) * scale() + 1;
  for (const [u, v] of beside === null ? NEAR : BESIDE) {
    const box = {
      x: clamp(x + u * (gap + across), across, camera.width - across),
      y: clamp(y + v * (gap + down), down, camera.height - down),
      across,
      down,
    };
    const clear = other => Math.abs(other.x - box.x) >= other.across + across
      || Math.abs(other.y - box.y) >= other.down + down;
    if (taken.every(clear)) return box;
  }
  return null;
}

function boxOfDisc({x, y, radius}) {
  const [left, top] = toScreen(x, y);
  const half = 0.9 * radius * scale();
  return {x: left, y: top, across: half, down: half};
}

function paintLabel({text, fill, halo, plate}, {x, y, across, down}) {
  if (plate) {
    pen.beginPath();
    pen.roundRect(x - across, y - down, 2 * across, 2 * down, 5);
    pen.fillStyle = plate;
    pen.fill();
  }
  if (halo && !plate) pen.strokeText(text, x, y + 0.5);
  pen.fillStyle = fill;
  pen.fillText(text, x, y + 0.5);
}

function paintLabels() {
  const taken = [];
  const placed = [];
  labels.sort((a, b) => b.rank - a.rank || ("text" in b) - ("text" in a));
  for (const each of labels) {
    const box = "text" in each ? place(each, taken) : boxOfDisc(each);
    if (box) taken.push(box);
    if (box && each.text) placed.push([each, box]);
  }
  Object.assign(pen, {textAlign: "center", textBaseline: "middle", lineJoin: "round"});
  Object.assign(pen, {strokeStyle: "#070a12", lineWidth: 3});
  for (const [size, group] of Map.groupBy(placed, ([each]) => each.size)) {
    pen.font = fontOf(size); // Slow, so once for each size.
    for (const [each, box] of group) paintLabel(each, box);
  }
}
