// What stands beside the board: the result, the players, a game's own panels, events and games.
const MOST_ROWS = 5; // In the table of players.
const DECIMALS = new Intl.NumberFormat("en", {minimumFractionDigits: 2, maximumFractionDigits: 2});
let onlyKind = null; // The kind of event that is listed, or null for all.
let listed = []; // Those events, each with its `row`.

function addBadge(parent, table) {
  const {result} = table.players[table.seat];
  add(parent, "strong", RESULTS[result] ?? "No result", {class: result ?? ""});
}

function buildResult() {
  const line = emptied("verdict");
  const met = new Set();
  const inFullOnce = player => {
    const name = met.has(player) ? nameOf(player) : nameInFull(player, game);
    met.add(player);
    return name;
  };
  const sentence = verdict(game);
  const opening = sentence.includes(game.seat) ? [] : ["Following ", game.seat, ". "];
  addBadge(line, game);
  addSentence(line, [...opening, ...sentence], game, inFullOnce);
  const turns = emptied("turns");
  for (const {time, brief, number, largest} of story.events.filter(({kind}) => kind === TURNS)) {
    const when = game.seconds ? shortTime(time) : nameTime(time);
    const button = add(turns, "button", `${when}: ${brief}`, {class: largest ? "largest" : ""});
    button.onclick = () => seek(number);
  }
}

function buildGameList() {
  const list = add(emptied("games"), "table");
  const head = add(list, "tr");
  for (const title of ["Game", "File", "Players", "Result", "Length"]) add(head, "th", title);
  contents.games.forEach((summary, index) => {
    const table = index === game.index ? game : {...summary, seat: seatOf(followed, summary)};
    const row = add(list, "tr", "", {class: index === game.index ? "current" : ""});
    add(row, "td", index + 1);
    add(row, "td", shortened(table.file), {title: table.file});
    const seated = playersWhere(table, each => each.seated);
    const named = [...new Set([table.seat, ...seated])].slice(0, MOST_NAMES).sort((a, b) => a - b);
    const players = add(row, "td");
    for (const seat of named) {
      const chip = add(players, "span", "", {class: "seat"});
      addSwatch(chip, seat, table);
      chip.append(shortened(table.players[seat].name));
    }
    const unnamed = table.players.length - named.length;
    if (unnamed) players.append(`and ${unnamed} more`);
    const result = add(row, "td");
    addBadge(result, table);
    addSentence(result, beatenBy(table), table);
    add(row, "td", table.seconds ? shortTime(table.end, table) : `${table.end} ${table.clock}s`);
    row.onclick = () => {
      $("games").hidePopover();
      changeGame(index);
    };
  });
}

/** Everyone in the order of their seats, or in a crowd the followed seat and the leaders. */
function tableRows(number) {
  const players = [...game.players.keys()];
  if (players.length <= MOST_ROWS) return players.map(player => ({player, place: ""}));
  const lead = player => valueOf(player, curveTitles()[0], number);
  const ranked = players.sort((a, b) => lead(b) - lead(a));
  const leaders = ranked.filter(player => player !== game.seat).slice(0, MOST_ROWS - 1);
  const placed = player => ({player, place: lead(player) ? `${ranked.indexOf(player) + 1}. ` : ""});
  return [game.seat, ...leaders].map(placed);
}

/** A column has decimals throughout, or not at all. */
function figure(player, title, number) {
  const whole = game.players[game.seat].curves[title].every(Number.isInteger);
  const value = valueOf(player, title, number);
  return whole ? grouped(value) : DECIMALS.format(value);
}

function drawPlayers(number) {
  const table = add(emptied("players"), "table");
  const titles = curveTitles();
  const estimated = game.players.some(each => each.win.length);
  const head = add(table, "tr");
  for (const title of ["Player", ...titles, ...estimated ? ["Win"] : []]) add(head, "th", title);
  for (const {player, place} of tableRows(number)) {
    const {seated, win, name} = game.players[player];
    const row = add(table, "tr");
    row.classList.toggle("seated", seated);
    row.classList.toggle("followed", player === game.seat);
    if (seated) row.onpointerdown = () => follow(player);
    const first = add(row, "td", "", {title: name});
    addSwatch(first, player);
    first.append(place + shortened(name));
    for (const title of titles) add(row, "td", figure(player, title, number));
    if (estimated) add(row, "td", (win[number] ?? null) === null ? "" : percent(win[number]));
  }
}

function drawPanel(section, {title, note = "", lines = 5, columns, rows = [], empty = ""}) {
  section.style.setProperty("--lines", lines);
  add(add(section, "h2", title), "span", note, {title: note});
  const body = add(section, "div");
  if (!rows.length) return add(body, "p", empty, {class: "empty"});
  const table = add(body, "table");
  if (columns) add(table, "tr").append(...columns.map(name => add(table, "th", name)));
  const widest = largest(rows.map(row => row.cells.length), columns?.length ?? 1);
  for (const {cells: [first, ...rest], player, bar = 0} of rows) {
    const row = add(table, "tr", "", {style: `--bar: ${100 * bar}%`});
    const cell = add(row, "td");
    if (Number.isInteger(player)) addSwatch(cell, player);
    cell.append(first);
    cell.colSpan = widest - rest.length;
    for (const text of rest) add(row, "td", text);
  }
}

/** The panels of a story that has its players' actions and choices in words. */
function decisionPanels({seat, number}) {
  const {actions, choices} = game.players[seat];
  const taken = actions[number] ? [{cells: [actions[number]]}] : [];
  const rows = choices[number]?.map(([name, bar]) => ({cells: [name, percent(bar)], bar}));
  return [
    ...actions.length ? [{id: "action", title: "Action taken", rows: taken, empty: "None"}] : [],
    ...choices.length ? [{id: "choices", title: "The policy's choices", rows, empty: "None"}] : [],
  ];
}

/** The first two tell the followed seat's decision, and the others stand beside the events. */
function drawPanels() {
  const scrolled = new Map();
  const earlier = document.querySelectorAll(".own");
  for (const section of earlier) scrolled.set(section.id, section.lastChild.scrollTop);
  for (const section of earlier) section.remove();
  [...decisionPanels(moment()), ...viewer.panels?.(moment()) ?? []].forEach((panel, index) => {
    const attributes = {id: panel.id ?? `panel-${index}`, class: "own"};
    const section = add($(index < 2 ? "decisions" : "log"), "section", "", attributes);
    drawPanel(section, panel);
    if (scrolled.get(section.id)) section.lastChild.scrollTop = scrolled.get(section.id);
  });
}

function buildEventList() {
  if (!story.kinds.includes(onlyKind)) onlyKind = null;
  for (const button of $("kinds").children) button.ariaPressed = button.textContent === onlyKind;
  const [heading, list] = $("events").children;
  heading.lastChild.textContent = onlyKind ? `only: ${onlyKind}` : "";
  list.replaceChildren();
  list.style.setProperty("--widest", `${shortTime(game.end).length}ch`);
  listed = story.events.filter(({kind}) => [null, kind].includes(onlyKind)).map(event => {
    const row = add(list, "p");
    add(row, "time", shortTime(event.time));
    addSentence(add(row, "span"), sentenceOf(event));
    row.onclick = () => seek(event.number);
    return {...event, row};
  });
}

/** Choosing the same kind again lists all. */
function filterEvents(kind) {
  onlyKind = kind === onlyKind ? null : kind;
  buildEventList();
  showEvents(Math.floor(position));
}

/** Light up the frame's events, and keep them, or the last before them, in view. */
function showEvents(number) {
  const list = $("events").lastChild;
  for (const row of list.querySelectorAll(".current")) row.className = "";
  const current = listed.filter(event => event.number === number);
  for (const {row} of current) row.className = "current";
  const {row} = current[0] ?? listed.findLast(event => event.number < number) ?? listed[0] ?? {};
  if (!row) return;
  const [top, last] = [row.offsetTop, current.at(-1)?.row ?? row];
  const bottom = last.offsetTop + last.offsetHeight;
  if (top < list.scrollTop || bottom > list.scrollTop + list.clientHeight) {
    list.scrollTop = (row.previousSibling ?? row).offsetTop;
    if (bottom > list.scrollTop + list.clientHeight) list.scrollTop = top;
  }
}
