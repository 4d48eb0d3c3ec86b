// The timeline and the charts. They share a time axis, and a click or a drag on any goes there.
const WIN = "Win estimate";
const MOST_LINES = 6;
const MOST_TICKS = 7;
const SNAP = 6; // Pixels from a mark, within which the pointer is at it.
const FALL = "#ff6b72";

const duration = () => Math.max(game.end - game.times[0], 1);
const share = time => clamp((time - game.times[0]) / duration(), 0, 1);
const across = time => `${100 * share(time)}%`;
const hasWin = player => game.players[player].win.some(chance => chance !== null);

/** The lines of a chart: of those who got furthest, and last, on top, of the followed seat. */
function linesOf(title) {
  const others = [...game.players.keys()].filter(player => player !== game.seat);
  if (title === WIN) {
    const players = [...others.slice(0, MOST_LINES - 1), game.seat].filter(hasWin);
    return players.map(player => ({player, values: game.players[player].win}));
  }
  const peak = player => largest(game.players[player].curves[curveTitles()[0]] ?? [], 0);
  const peaks = game.players.map((_, player) => peak(player));
  const leaders = others.sort((a, b) => peaks[b] - peaks[a]).slice(0, MOST_LINES - 1);
  const values = player => game.times.map((_, number) => valueOf(player, title, number));
  return [...leaders.reverse(), game.seat].map(player => ({player, values: values(player)}));
}

/** A chart under its title. Its plot is returned, for more rows. */
function addChart(section, title) {
  const lines = linesOf(title);
  const all = lines.flatMap(line => line.values);
  const top = title === WIN ? 1 : largest(all, 0) || 1;
  const bottom = Math.min(-largest(all.map(value => -value), 0), 0) || 0;
  const depth = value => 100 * (top - value) / (top - bottom);
  const format = title === WIN ? percent : grouped;
  add(add(section, "h2", title), "span", `${format(bottom)} to ${format(top)}`);
  const plot = addPlot(section, number => lines.toReversed().flatMap(({player, values}) =>
    (values[number] ?? null) === null ? [] : `${nameOf(player)}: ${format(values[number])}`));
  const svg = addSvg(plot, {class: "curves", viewBox: "0 0 1000 100"});
  add(svg, "path", "", {d: "M0 0H1000M0 50H1000M0 100H1000", stroke: "#1e2639"});
  for (const {time, until} of story.events.filter(event => event.until && title === WIN)) {
    const span = {x: 1000 * share(time), width: 1000 * (share(until) - share(time)), height: 100};
    add(svg, "rect", "", {...span, style: `fill: ${FALL}55`});
  }
  for (const {player, values} of lines) {
    const point = (value, at) => [1000 * share(game.times[at]), depth(value)];
    const points = values.flatMap((value, at) => value === null ? [] : point(value, at)).join(" ");
    const width = player === game.seat ? 2 : 1.2;
    add(svg, "polyline", "", {points, stroke: colour(player), "stroke-width": width});
  }
  return plot;
}

/** The followed seat's own doings are high, and what was done to it is low. */
function addMarks(plot, kind) {
  const row = addSvg(plot, {class: "marks", "data-kind": kind});
  for (const event of story.events.filter(each => each.kind === kind)) {
    const whole = event.public || kind === TURNS;
    const fill = kind === TURNS ? (event.until ? FALL : "#fff") : colour(event.by ?? event.on);
    const [width, height] = whole ? [4, 12] : [2, 7];
    const y = whole || event.by === game.seat ? 1 : 7;
    const transform = `translate(${-width / 2})`;
    add(row, "rect", "", {x: across(event.time), y, width, height, fill, transform});
  }
}

function addAxis(plot) {
  const unit = game.seconds ?? 1;
  const clockSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
  const turnSteps = [0, 1, 2, 3, 4, 5, 6].flatMap(power => [1, 2, 5].map(k => k * 10 ** power));
  const steps = game.seconds ? clockSteps : turnSteps;
  const step = (steps.find(each => each * MOST_TICKS >= duration() * unit) ?? steps.at(-1)) / unit;
  const axis = addSvg(plot, {id: "axis"});
  for (let count = Math.ceil(game.times[0] / step); count * step <= game.end; count++) {
    const x = across(count * step);
    add(axis, "rect", "", {x, width: 1, height: 3});
    add(axis, "text", shortTime(count * step), {x, y: 14});
  }
}

function buildTimeline() {
  const titles = [...hasWin(game.seat) ? [WIN] : [], ...curveTitles()];
  const timeline = emptied("timeline");
  const plot = titles.length ? addChart(timeline, titles[0]) : addPlot(timeline);
  const kinds = timeline.insertBefore(add(timeline, "div", "", {id: "kinds"}), plot);
  for (const kind of story.kinds) {
    add(kinds, "button", kind, {title: "List only these"}).onclick = () => filterEvents(kind);
    addMarks(plot, kind);
  }
  addAxis(plot);
  const charts = emptied("charts");
  for (const title of titles.slice(1)) addChart(add(charts, "section"), title);
  for (const each of document.querySelectorAll(".plot")) add(each, "div", "", {class: "now"});
}

function moveNowLines() {
  const number = Math.floor(position);
  const [time, next = time] = game.times.slice(number, number + 2);
  const transform = `translateX(${across(time + (position - number) * (next - time))})`;
  for (const line of document.querySelectorAll(".now")) line.style.transform = transform;
}

/** A plot that answers the pointer. `read` gives the lines of its tooltip for a frame. */
function addPlot(section, read = () => []) {
  const plot = add(section, "div", "", {class: "plot"});

  /** The frame at the pointer. In a row of marks, that of the nearest one, with its events. */
  function find({clientX, target}) {
    const box = plot.getBoundingClientRect();
    const gap = time => Math.abs(box.left + share(time) * box.width - clientX);
    const kind = target.closest(".marks")?.dataset.kind;
    const marks = story.events.filter(event => event.kind === kind && gap(event.time) <= SNAP);
    const [mark] = marks.sort((a, b) => gap(a.time) - gap(b.time));
    if (mark) return {number: mark.number, events: marks.filter(e => e.number === mark.number)};
    const closer = (best, time, number) => gap(time) < gap(game.times[best]) ? number : best;
    return {number: game.times.reduce(closer, 0), events: []};
  }

  plot.onpointerdown = event => {
    seek(find(event).number);
    plot.setPointerCapture(event.pointerId); // The drag goes on wherever the pointer drifts.
  };
  plot.onpointermove = event => {
    const {number, events} = find(event);
    if (plot.hasPointerCapture(event.pointerId)) seek(number, {hurried: true});
    const told = events.slice(0, MOST_LINES).map(each => inWords(sentenceOf(each)).join(""));
    const time = nameTime(events[0]?.time ?? game.times[number]);
    showTip([time, ...events.length ? told : read(number)].join("\n"), event);
  };
  plot.onpointerup = () => writeLink();
  plot.onpointerleave = () => showTip(null);
  return plot;
}
