// The page of what `contents` in page.py gives. Text only ever enters it as text nodes.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const AXES = { env_steps: "Env steps", seconds: "Wall seconds", cpu_seconds: "CPU seconds" };
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b4fc9"];
const NO_GROUP = "#98a1ad";
const MOST_IN_TIP = 16;
const MOST_OPEN_NOTES = 4;
const MOST_KEY_COLUMNS = 4;
const hidden = new Set();
let axis = "env_steps";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const percent = value => `${Math.round(100 * value)}%`;
const signed = value => (Math.round(value) > 0 ? "+" : "") + Math.round(value);
const colourOf = group =>
  group === null ? NO_GROUP : (COLOURS[group] ?? `hsl(${(group * 137.5) % 360} 55% 45%)`);
const swatch = colour => element("span", { className: "swatch", style: `background: ${colour}` });

// A cell has what it shows in `content`, and what it is sorted by in `order`.
const textCell = (text, className = "text") =>
  ({ content: [text ?? "–"], order: text, className, title: text ?? "" });
const nameCell = (text, group) => ({ ...textCell(text), content: [swatch(colourOf(group)), text] });
const numberCell = (value, format = short) =>
  ({ content: [value === null ? "–" : format(value)], order: value });

function spreadCell(spread, format = short, formatDeviation = value => short(value, 2)) {
  const cell = numberCell(spread?.mean ?? null, format);
  const deviation = spread?.deviation ?? null;
  if (deviation !== null) cell.content.push(` ± ${formatDeviation(deviation)}`);
  return cell;
}

function tableRow(cells) {
  const made = cells.map(({ content, className = "", title = "", style = "" }) =>
    element("td", { className, title, style }, ...content));
  return element("tr", {}, ...made);
}

function compareCells({ order: a }, { order: b }, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  const numbers = Number.isFinite(+a) && Number.isFinite(+b);
  return direction * (numbers ? a - b : `${a}`.localeCompare(b, "en", { numeric: true }));
}

// `columns` pair a heading with the function that makes an item's cell.
function fillTable(id, columns, items) {
  const rows = items.map(item => columns.map(([, cellOf]) => cellOf(item)));
  const headings = columns.map(([text], column) =>
    element("th", { className: `sorts ${rows[0][column].className ?? ""}`, title: text }, text));
  const top = element("tr", {}, ...headings);
  const show = () => byId(id).replaceChildren(top, ...rows.map(tableRow));
  headings.forEach((heading, column) => {
    heading.onclick = () => {
      const direction = heading.ariaSort === "descending" ? 1 : -1;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.ariaSort = direction > 0 ? "ascending" : "descending";
      rows.sort((a, b) => compareCells(a[column], b[column], direction));
      show();
    };
  });
  show();
}

// Buttons of which one is pressed. It begins with the first.
function fillSwitch(id, labels, choose) {
  const buttons = Object.entries(labels).map(([value, label]) => {
    const button = element("button", { value }, label);
    button.onclick = () => {
      for (const other of buttons) other.ariaPressed = other === button;
      choose(value);
    };
    return button;
  });
  byId(id).append(...buttons);
  buttons[0].click();
}

const groups = data.groups.map((group, number) => ({ ...group, number }));
const runs = groups.flatMap(group => group.runs.map(run => ({ ...run, group })));
const groupColumn = ["Group", group => nameCell(group.label, group.number)];

const panels = data.metrics.map(metric => {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const panel = { metric, svg, chart: null };
  svg.onpointermove = event => showTip(panel, event);
  svg.onpointerleave = () => {
    byId("tip").hidden = true;
    panel.chart?.marks.replaceChildren();
  };
  const caption = element("figcaption", { title: metric }, metric);
  byId("panels").append(element("figure", {}, caption, svg));
  return panel;
});

function drawPanels() {
  const shown = groups.filter(group => !hidden.has(group));
  panels.forEach((panel, index) => {
    const lines = shown.map(({ label, number, runs, curves }) =>
      ({ label, colour: colourOf(number), size: runs.length, band: curves[index][axis] }));
    const atLeast = /^(stage_)?win_rate/.test(panel.metric) ? [0, 1] : [];
    panel.chart = drawChart(panel.svg, lines.filter(line => line.band), AXES[axis], atLeast);
  });
}

function showTip({ chart, svg }, event) {
  if (!chart) return;
  const box = svg.getBoundingClientRect();
  const { x, found } = readAt(chart, event.clientX - box.left);
  found.sort((a, b) => b.mean - a.mean);
  const rows = found.slice(0, MOST_IN_TIP).map(({ label, colour, size, mean, low, high, runs }) => {
    const name = { content: [swatch(colour), label], className: "text" };
    const spread = size > 1 ? [`${short(low)} to ${short(high)}`, `${runs} of ${size} runs`] : [];
    return tableRow([name, textCell(short(mean, 4), ""), ...spread.map(text => textCell(text))]);
  });
  const more = found.length - rows.length;
  if (more) rows.push(tableRow([textCell(`${more} more`)]));
  const heading = element("th", { className: "text" }, `${AXES[axis]}: ${short(x, 4)}`);
  const tip = byId("tip");
  tip.replaceChildren(element("table", {}, element("tr", {}, heading), ...rows));
  tip.hidden = false;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 12;
  const fitsBelow = box.bottom + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(Math.min(event.clientX - tip.offsetWidth / 2, room), 0)}px`;
  tip.style.top = `${fitsBelow ? box.bottom - 16 : Math.max(box.top - tip.offsetHeight, 0)}px`;
}

function fillLegend() {
  for (const group of groups) {
    const size = element("small", {}, count(group.runs.length, "run"));
    const parts = [swatch(colourOf(group.number)), group.label, size];
    const button = element("button", { ariaPressed: true, title: group.label }, ...parts);
    button.onclick = event => toggle(group, event.shiftKey);
    byId("legend").append(button);
  }
}

// With `alone`, only this group is shown, or if it already is, all are.
function toggle(group, alone) {
  if (alone) {
    const already = hidden.size === groups.length - 1 && !hidden.has(group);
    hidden.clear();
    for (const other of groups) if (!already && other !== group) hidden.add(other);
  } else if (!hidden.delete(group)) {
    hidden.add(group);
  }
  for (const each of groups) byId("legend").children[each.number].ariaPressed = !hidden.has(each);
  drawPanels();
}

function fillNotes() {
  const notes = byId("notes");
  notes.hidden = !data.notes.length;
  notes.open = data.notes.length <= MOST_OPEN_NOTES;
  notes.firstChild.textContent = count(data.notes.length, "note");
  notes.lastChild.append(...data.notes.map(note => element("li", {}, note)));
}

// Many keys get a table of their own, with a row for each.
function fillGroups() {
  const apart = data.keys.length > Math.max(MOST_KEY_COLUMNS, groups.length);
  if (apart) {
    fillTable("many-keys", [
      ["Key", n => textCell(data.keys[n])],
      ...groups.map(group => [group.label, n => textCell(group.values[n], "key")]),
    ], [...data.keys.keys()]);
  }
  const keys = apart ? [] : data.keys;
  fillTable("groups", [
    groupColumn,
    ...keys.map((key, n) => [key, group => textCell(group.values[n], "key")]),
    ["Seeds", group => textCell(group.runs.map(run => run.seed).join(", "))],
    ...data.metrics.map((metric, n) => [metric, group => spreadCell(group.finals[n])]),
  ], groups);
  fillTable("runs", [
    ["Run", run => nameCell(run.name, run.group.number)],
    ["Group", run => textCell(run.group.label)],
    ["Seed", run => textCell(run.seed, "")],
    ...Object.entries(AXES).map(([key, label]) => [label, run => numberCell(run[key])]),
  ], runs);
}

function rateCell({ win_rate, win_rate_interval }) {
  const cell = numberCell(win_rate, percent);
  cell.content.push(` (${win_rate_interval.map(percent).join(" to ")})`);
  return cell;
}

function fillStandings({ setting, agents, games }) {
  const paired = games.length > 0;
  const winners = agents[0].win_rate !== null;
  const measure = paired ? "elo" : winners ? "win_rate" : "mean_return";
  const ranked = agents.map((agent, number) => ({ ...agent, number }));
  ranked.sort((a, b) => b[measure] - a[measure]);
  const anchor = agents.find(agent => agent.group === null);
  const scale = anchor ? `Elo is 0 for ${anchor.agent}.` : "Elo has a mean of 0.";
  byId("games-title").textContent = paired ? "Round robin" : "Each on the same games";
  byId("games-text").textContent = `Played with ${setting}. ${paired ? scale : ""} ` +
    "A group has the mean of its runs ± their standard deviation.";
  fillTable("agents", [
    ["Agent", agent => nameCell(agent.agent, agent.group)],
    paired && ["Elo", agent => numberCell(agent.elo, signed)],
    !paired && winners && ["Win rate (95% interval)", rateCell],
    ["Mean return", agent => numberCell(agent.mean_return)],
    ["Games", agent => numberCell(agent.games, String)],
    agents.some(agent => agent.errors) && ["Errors", agent => numberCell(agent.errors, String)],
    ["Checkpoint", agent => numberCell(agent.update, String)],
  ].filter(Boolean), ranked);

  const played = groups.filter(group => group[measure]);
  played.sort((a, b) => b[measure].mean - a[measure].mean);
  const members = group => ranked.filter(agent => agent.group === group.number);
  const pooled = played.some(group => members(group).length > 1);
  if (pooled) {
    fillTable("group-results", [
      groupColumn,
      paired && ["Elo", group => spreadCell(group.elo, signed, Math.round)],
      !paired && winners && ["Win rate", group => spreadCell(group.win_rate, percent, percent)],
      ["Mean return", group => spreadCell(group.mean_return)],
      ["Runs", group => numberCell(members(group).length, String)],
    ].filter(Boolean), played);
  }
  if (!paired) return;
  const alone = ranked.map(agent => ({ label: agent.agent, group: agent.group, agents: [agent] }));
  const together = [
    ...played.map(group => ({ label: group.label, group: group.number, agents: members(group) })),
    ...alone.filter(side => side.group === null),
  ];
  byId("pairs").hidden = false;
  byId("pooling").hidden = !pooled;
  const choose = rows => fillMatrix(rows === "runs" ? alone : together);
  fillSwitch("pooling", { runs: "Runs", groups: "Groups" }, choose);
}

// A side is one agent, or those of a group.
function fillMatrix(sides) {
  const total = (table, row, column) => row.agents
    .flatMap(a => column.agents.map(b => table[a.number][b.number]))
    .reduce((a, b) => a + b);
  const cell = (row, column) => {
    if (row === column) return { content: [], style: "background: var(--paper)" };
    const games = total(data.standings.games, row, column);
    const rate = total(data.standings.points, row, column) / games;
    const tone = rate > 0.5 ? "80 160 220" : "230 120 60";
    return {
      content: [percent(rate), element("small", {}, games)],
      title: `${row.label} against ${column.label}: ${percent(rate)} of ${count(games, "game")}`,
      style: `background: rgb(${tone} / ${Math.abs(2 * rate - 1)})`,
    };
  };
  const headings = sides.map((side, n) => element("th", { title: side.label }, n + 1));
  const rows = sides.map((row, n) => {
    const name = nameCell(`${n + 1}. ${row.label}`, row.group);
    return tableRow([name, ...sides.map(column => cell(row, column))]);
  });
  byId("matrix").replaceChildren(element("tr", {}, element("th", {}), ...headings), ...rows);
}

document.title = `${count(runs.length, "run")} in ${count(groups.length, "group")}`;
byId("title").textContent = document.title;
fillLegend();
fillNotes();
fillGroups();
if (data.standings) fillStandings(data.standings);
fillSwitch("axes", AXES, chosen => {
  axis = chosen;
  drawPanels();
});
addEventListener("resize", drawPanels);
