// Numbers, times, players and results in words. A `table` is a game with the `seat` to follow.
const NEUTRAL = "#8892aa";
const RESULTS = {won: "Won", drew: "Draw", lost: "Lost"};
const NUMBERS = new Intl.NumberFormat("en", {maximumFractionDigits: 2});
const LISTS = new Intl.ListFormat("en");
const LONGEST_NAME = 32;
const MOST_NAMES = 4; // In one list of players.

const grouped = number => NUMBERS.format(number);

/** With a decimal within 1% of either end. */
function percent(chance) {
  const doubt = Math.min(chance, 1 - chance);
  return `${(100 * chance).toFixed(doubt >= 0.0005 && doubt < 0.01 ? 1 : 0)}%`;
}

/** As on the time axis: minutes and seconds, or a turn's number. */
function shortTime(time, table = game) {
  if (!table.seconds) return String(time);
  const seconds = Math.floor(time * table.seconds + 1e-6);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

function nameTime(time, table = game) {
  return `${table.clock} ${time}${table.seconds ? ` (${shortTime(time, table)})` : ""}`;
}

function colourName(player, table) {
  const [followed, ...others] = Object.keys(contents.colours);
  if (player === table.seat) return followed;
  return table.players[player].colour ?? others[(player - (player > table.seat)) % others.length];
}

function colour(player, table = game) {
  return table.players[player] ? contents.colours[colourName(player, table)] : NEUTRAL;
}

function rgb(player) {
  const code = parseInt(colour(player).slice(1), 16);
  return [code >> 16, code >> 8 & 255, code & 255];
}

/** Paths differ at their ends, so that is what is kept of a long name. */
function shortened(name) {
  const letters = name.length > LONGEST_NAME ? [...name] : [];
  return letters.length > LONGEST_NAME ? `…${letters.slice(4 - LONGEST_NAME).join("")}` : name;
}

function nameOf(player, table = game) {
  if (!table.players[player]) return "neutral";
  const name = shortened(table.players[player].name);
  const same = table.players.filter(other => shortened(other.name) === name);
  return same[1] ? `${name} (${table.players[player].seated ? "seat" : "no."} ${player})` : name;
}

function nameInFull(player, table) {
  const {name, seated} = table.players[player];
  return `${shortened(name)} (${seated ? `seat ${player}, ` : ""}${colourName(player, table)})`;
}

function addName(parent, player, table, text) {
  add(parent, "span", text, {class: "name", style: `--colour: ${colour(player, table)}`});
}

/** A square of the player's colour, with its seat. */
function addSwatch(parent, player, table = game) {
  const seat = table.players[player]?.seated ? player : "";
  add(parent, "span", seat, {class: "swatch", style: `--colour: ${colour(player, table)}`});
}

/** A sentence is a list of words, as strings, and of players, as numbers. */
function sentenceOf(event) {
  const parts = event.text.split(/\{(by|on)\}/);
  return parts.map((part, index) => index % 2 ? event[part] ?? "neutral" : part);
}

const inWords = sentence => sentence.map(part => Number.isInteger(part) ? nameOf(part) : part);

function addSentence(parent, sentence, table = game, name = nameOf) {
  for (const part of sentence) {
    if (Number.isInteger(part)) addName(parent, part, table, name(part, table));
    else parent.append(part);
  }
}

function listOf(players) {
  const more = players.length - MOST_NAMES;
  const items = players.slice(0, MOST_NAMES).map(String).concat(more > 0 ? `${more} more` : []);
  return LISTS.formatToParts(items).map(({value}) => /^\d+$/.test(value) ? Number(value) : value);
}

function playersWhere(table, test) {
  return [...table.players.keys()].filter(player => test(table.players[player]));
}

/** Who won, drew or lost, or null if only eliminations are known. */
function outcome(table) {
  const winners = playersWhere(table, ({result}) => result === "won");
  const level = playersWhere(table, ({result}) => result === "drew");
  if (winners.length) return [...listOf(winners), " won"];
  if (level.length) return ["A draw", level.length > 1 ? " between " : " for ", ...listOf(level)];
  const {result, eliminated_at: fell} = table.players[table.seat];
  return result === "lost" && fell === null ? [table.seat, " lost"] : null;
}

/** The words after "Lost". */
function beatenBy(table) {
  const {result, eliminated_by: by} = table.players[table.seat];
  const winners = playersWhere(table, each => each.result === "won");
  const victors = winners.length || by === null ? winners : [by];
  return result === "lost" && victors.length ? ["to ", ...listOf(victors)] : [];
}

/** The followed seat's own end comes first, and at a small table everyone's is told. */
function verdict(table) {
  const fall = player => {
    const {eliminated_at: time, eliminated_by: by} = table.players[player];
    const what = by === null ? [player, " was eliminated"] : [by, " eliminated ", player];
    return [...what, ` at ${nameTime(time, table)}. `];
  };
  const fallen = playersWhere(table, each => each.seated && each.eliminated_at !== null);
  const small = playersWhere(table, each => each.seated).length <= MOST_NAMES;
  const others = fallen.filter(player => small && player !== table.seat);
  others.sort((a, b) => table.players[a].eliminated_at - table.players[b].eliminated_at);
  const fell = table.players[table.seat].eliminated_at;
  const atOnce = fell !== null && shortTime(fell, table) === shortTime(table.end, table);
  return [
    ...fell === null ? [] : fall(table.seat),
    ...outcome(table) ?? ["The record ends"],
    atOnce ? " then" : ` at ${nameTime(table.end, table)}`,
    table.ending ? `, ${table.ending}. ` : ". ",
    ...others.flatMap(fall),
  ];
}
