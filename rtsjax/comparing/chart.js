"use strict";
// One panel of curves, as SVG. A line has a `colour`, a `label`, its number of runs `size`, and a
// `band` as in bands.py. The band of a lone run has only `x` and `mean`.

const MARGIN = { left: 52, right: 18, top: 10, bottom: 36 };
const MOST_DOTS = 20; // A line of more points does not mark them.

function shape(parent, tag, attributes, text = "") {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

function short(value, digits = 3) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e12)) return (+value.toPrecision(digits)).toExponential();
  const [unit, suffix] = [[1e9, "B"], [1e6, "M"], [1e3, "k"]].find(([n]) => size >= n) ?? [1, ""];
  return +(value / unit).toPrecision(digits) + suffix;
}

// Round numbers inside a range.
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find(n => n * power >= (high - low) / 5.5);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, n) => (first + n) * step);
}

function extent(lists) {
  const values = lists.flat();
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

function padded([low, high]) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const pad = high - low > 1e-5 * size ? (high - low) / 20 : size / 10 || 1;
  return [low - pad, high + pad];
}

// Returns what `readAt` needs, or null if there is nothing to draw.
function drawChart(svg, lines, xLabel, yRange) {
  svg.replaceChildren();
  const { width, height } = svg.getBoundingClientRect();
  if (!lines.length) {
    shape(svg, "text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, "Nothing to show");
    return null;
  }
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const bands = lines.map(line => line.band);
  const end = extent(bands.map(band => band.x))[1] || 1;
  const edges = bands.flatMap(band => [band.low ?? band.mean, band.high ?? band.mean]);
  const [low, high] = padded(extent([...edges, yRange]));
  const across = x => left + (x / end) * (right - left);
  const down = y => bottom - ((y - low) / (high - low)) * (bottom - top);

  for (const y of ticks(low, high)) {
    shape(svg, "path", { class: "grid", d: `M${left} ${down(y)}H${right}` });
    shape(svg, "text", { x: left - 6, y: down(y) + 4, "text-anchor": "end" }, short(y, 6));
  }
  for (const x of ticks(0, end)) {
    shape(svg, "text", { x: across(x), y: bottom + 15, "text-anchor": "middle" }, short(x, 6));
  }
  shape(svg, "text", { x: (left + right) / 2, y: bottom + 30, "text-anchor": "middle" }, xLabel);

  const place = (band, ys, n) => `${across(band.x[n]).toFixed(1)} ${down(ys[n]).toFixed(1)}`;
  for (const { band, colour } of lines.filter(line => line.band.low)) {
    const edge = ys => ys.map((_, n) => place(band, ys, n));
    const d = `M${[...edge(band.low), ...edge(band.high).reverse()].join("L")}Z`;
    shape(svg, "path", { class: "band", d, fill: colour, stroke: band.x[1] ? "none" : colour });
  }
  for (const { band, colour, size } of lines) {
    const whole = n => !band.runs || Math.min(band.runs[n - 1], band.runs[n]) === size;
    const paths = { "line": "", "line partial": "" };
    for (let n = 1; n < band.x.length; n++) {
      const start = n === 1 || whole(n) !== whole(n - 1) ? `M${place(band, band.mean, n - 1)}` : "";
      paths[whole(n) ? "line" : "line partial"] += `${start}L${place(band, band.mean, n)}`;
    }
    for (const [kind, d] of Object.entries(paths)) {
      if (d) shape(svg, "path", { class: kind, d, stroke: colour });
    }
    if (band.x.length > MOST_DOTS) continue;
    band.x.forEach((x, n) => {
      shape(svg, "circle", { cx: across(x), cy: down(band.mean[n]), r: 2.5, fill: colour });
    });
  }
  return { lines, across, down, top, bottom, marks: shape(svg, "g", {}) };
}

// A band's values at an x inside its range, on the straight lines between its points.
function valuesAt(band, x) {
  const after = band.x.findIndex(each => each >= x);
  const before = band.x[after] === x ? after : after - 1;
  const part = before === after ? 0 : (x - band.x[before]) / (band.x[after] - band.x[before]);
  const at = ys => ys && ys[before] + part * (ys[after] - ys[before]);
  const runs = band.runs && Math.min(band.runs[before], band.runs[after]);
  return { mean: at(band.mean), low: at(band.low), high: at(band.high), runs };
}

// Marks the point nearest to a pixel's column. Returns its x, and the lines that reach there with
// their values.
function readAt(chart, pixel) {
  const distance = x => Math.abs(chart.across(x) - pixel);
  const every = chart.lines.flatMap(line => line.band.x);
  const x = every.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  const found = chart.lines
    .filter(({ band }) => band.x[0] <= x && x <= band.x.at(-1))
    .map(line => ({ ...line, ...valuesAt(line.band, x) }));
  const cx = chart.across(x);
  chart.marks.replaceChildren();
  shape(chart.marks, "path", { class: "cursor", d: `M${cx} ${chart.top}V${chart.bottom}` });
  for (const { mean, colour } of found) {
    shape(chart.marks, "circle", { cx, cy: chart.down(mean), r: 4, fill: colour, stroke: "#fff" });
  }
  return { x, found };
}
