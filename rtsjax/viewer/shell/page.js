// Which game, seat and moment the page shows. A game's drawing calls `start`: docs/drawing.md.
const FRAMES_PER_SECOND = 8; // At a speed of 1×.
const FLAT = 1.35; // The width over the height of a board that has the timeline under it.
let viewer; // What `start` was given.
let contents; // The games in brief, the colours, the agent and the name to follow at first.
let game; // The open `Story`, with its `index`, `end` and `agent`, and the chosen `seat` and `fog`.
let story; // Its `events` for that seat, and their `kinds`.
let wanted; // The index of the game that is open or being opened.
let followed; // The {name, seat} to follow, from game to game.
let fogOf = null; // Likewise, whose fog to show.
let position = 0; // A frame's number, with a fraction during play.
let animation = null; // The pending animation frame, during play.

/** Where a player of another game sits in this one: by name, and among namesakes by seat. */
function seatOf({name, seat = 0}, {players}) {
  const named = players.findIndex(player => player.seated && player.name === name);
  if (named >= 0 && players[seat]?.name !== name) return named;
  return players[seat]?.seated ? seat : 0;
}

function moment() {
  const number = Math.floor(position);
  const {seat, fog, frames} = game;
  const motion = {fraction: position - number, playing: animation !== null};
  return {frame: frames[number], number, ...motion, seat, fog, pointed, pixel: 1 / scale()};
}

/** What moves between two frames. */
function drawMotion() {
  drawBoard();
  moveNowLines();
}

function draw() {
  const number = Math.floor(position);
  showEvents(number); // First, since it reads the layout.
  drawPanels();
  drawPlayers(number);
  drawMotion();
  $("slider").value = number;
  $("time").textContent = nameTime(game.times[number]);
}

function pause() {
  cancelAnimationFrame(animation);
  animation = null;
  $("play").textContent = "Play";
}

/** Every way of moving by hand pauses on a whole frame, and leaves it in the address. */
function seek(number, {hurried = false} = {}) {
  pause();
  position = clamp(Math.floor(number), 0, lastFrame());
  draw();
  if (hurried) writeLinkSoon();
  else writeLink();
}

function togglePlay() {
  if (animation !== null) return seek(position);
  if (position === lastFrame()) seek(0);
  $("play").textContent = "Pause";
  let before = null;
  animation = requestAnimationFrame(function advance(now) {
    const seconds = Math.min(now - (before ?? now), 250) / 1000; // A hidden tab skips nothing.
    const shown = Math.floor(position);
    before = now;
    position += seconds * FRAMES_PER_SECOND * $("speed").value;
    if (position >= lastFrame()) return seek(position);
    if (position >= shown + 1) draw();
    else if (viewer.smooth) drawMotion();
    writeLinkSoon();
    animation = requestAnimationFrame(advance);
  });
}

function fillList(id, choices, chosen) {
  const list = emptied(id);
  for (const [value, text] of choices) add(list, "option", text, {value});
  list.value = chosen;
  list.hidden = choices.length < 2;
}

/** Everything that depends on the followed seat, and not on the moment. */
function buildPage() {
  game.seat = seatOf(followed, game);
  game.fog = fogOf && seatOf(fogOf, game);
  story = eventsOfSeat();
  const seats = playersWhere(game, player => player.seated);
  const following = seat => [seat, `Follow seat ${seat}: ${shortened(game.players[seat].name)}`];
  fillList("seat", seats.map(following), game.seat);
  const fogs = viewer.fog ? seats.map(seat => [seat, `Seen by ${nameOf(seat)}`]) : [];
  fillList("fog", [[-1, "No fog"], ...fogs], game.fog ?? -1);
  buildResult();
  buildTimeline();
  buildEventList();
  if ($("games").matches(":popover-open")) buildGameList();
  drawPlayers(Math.floor(position));
  fitBoard();
}

/** A seat as it is carried from game to game, or null if there is no such seat. */
function choice(seat, {players} = game) {
  return players[seat]?.seated ? {name: players[seat].name, seat} : null;
}

function follow(seat) {
  followed = choice(seat) ?? followed;
  rebuild();
}

function showFog(seat) {
  fogOf = choice(seat);
  rebuild();
}

function rebuild() {
  buildPage();
  draw();
  writeLink();
}

async function unpack(id) {
  const bytes = Uint8Array.from(atob($(id).textContent), letter => letter.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Only the open game is unpacked, so that a page of many opens as quickly. */
async function openGame(index, time = 0) {
  wanted = index;
  pause();
  if (index !== game?.index) {
    const unpacked = await unpack(`game-${index}`);
    if (index !== wanted) return false; // Another was chosen meanwhile.
    pause();
    dropPendingLink();
    game = {...unpacked, index, end: unpacked.times.at(-1), agent: contents.agent};
    game.seat = seatOf(followed, game);
    pointed = null;
    viewer.open?.();
    describeGame();
  }
  position = Math.max(game.times.findLastIndex(each => each <= time), 0);
  buildPage();
  draw();
  return true;
}

function describeGame() {
  const aspect = game.size[0] / game.size[1];
  const main = document.querySelector("main");
  main.style.setProperty("--aspect", aspect);
  main.classList.toggle("flat", aspect > FLAT);
  document.title = `${game.file} · ${viewer.title}`;
  $("game").textContent = `▾ Game ${game.index + 1} of ${contents.games.length}`;
  add($("game"), "span", `: ${shortened(game.file)}`);
  const agent = game.agent && `Estimates and choices are those of ${game.agent}`;
  $("about").textContent = [game.file, game.about, agent].filter(Boolean).join(" · ");
  $("slider").max = lastFrame();
  $("time").style.width = `${nameTime(game.end).length}ch`; // So that the slider keeps its width.
  zoom(0);
}

async function changeGame(index) {
  if (index === wanted || !contents.games[index]) return;
  if (wanted === game.index) writeLink();
  if (await openGame(index)) writeLink("pushState");
}

/** A mistake in a game's drawing would otherwise leave a blank page. */
function showFailure(error) {
  Object.assign($("failure"), {hidden: false, textContent: `The page failed: ${error}`});
}

addEventListener("error", ({error}) => error && showFailure(error));
addEventListener("unhandledrejection", ({reason}) => showFailure(reason));

async function start(given) {
  viewer = given;
  contents = await unpack("contents");
  $("title").textContent = viewer.title;
  $("legend").textContent = viewer.legend ?? "";
  await followLink();
  onhashchange = followLink;
  listenToBoard();
  listenToControls();
}
