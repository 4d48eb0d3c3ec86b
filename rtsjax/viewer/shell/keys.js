// The keys and the buttons. The page's list of keys is made from the same table.
const PAN = 80; // Pixels.

function changeSpeed(change) {
  $("speed").selectedIndex = clamp($("speed").selectedIndex + change, 0, $("speed").length - 1);
}

function step(direction, {shiftKey, repeat}) {
  seek(position + direction * (shiftKey ? 10 : 1), {hurried: repeat});
}

function goToEvent(event) {
  if (event) seek(event.number);
}

function nextTurningPoint() {
  const turns = story.events.filter(event => event.kind === TURNS);
  goToEvent(turns.find(event => event.number > position) ?? turns[0]);
}

function followNext() {
  const seats = playersWhere(game, player => player.seated);
  follow(seats.find(seat => seat > game.seat) ?? 0);
}

const onCamera = (move, ...amounts) => () => {
  move(...amounts);
  drawBoard();
};

// Each row is what the list shows, what it means, and its action for each key.
const KEYS = [
  ["Space", "Play or pause", {" ": togglePlay}],
  ["← →", "One frame, or ten with Shift", {
    ArrowLeft: event => step(-1, event),
    ArrowRight: event => step(1, event),
  }],
  ["Home End", "The first and the last frame", {Home: () => seek(0), End: () => seek(Infinity)}],
  ["P N", "The previous and the next event in the list", {
    p: () => goToEvent(listed.findLast(event => event.number < position)),
    n: () => goToEvent(listed.find(event => event.number > position)),
  }],
  ["T", "The next turning point", {t: nextTurningPoint}],
  ["− +", "Slower and faster", {
    "-": () => changeSpeed(-1),
    "+": () => changeSpeed(1),
    "=": () => changeSpeed(1),
  }],
  ["[ ]", "The previous and the next game", {
    "[": () => changeGame(wanted - 1),
    "]": () => changeGame(wanted + 1),
  }],
  ["G", "The list of games", {g: () => $("games").togglePopover()}],
  ["F", "Follow the next seat", {f: followNext}],
  ["Z X 0", "Zoom in, zoom out, and fit the board", {
    z: onCamera(zoom, 1.5),
    x: onCamera(zoom, 1 / 1.5),
    0: onCamera(zoom, 0),
  }],
  ["W A S D", "Pan", {
    w: onCamera(pan, 0, PAN),
    a: onCamera(pan, PAN, 0),
    s: onCamera(pan, 0, -PAN),
    d: onCamera(pan, -PAN, 0),
  }],
  ["?", "This list", {"?": () => $("help").togglePopover()}],
];
const ACTIONS = new Map(KEYS.flatMap(([, , actions]) => Object.entries(actions)));

/** Many keyboards type a sign with AltGr, which may come as Ctrl and Alt, or with Option. */
function isTheBrowsers({key, ctrlKey, altKey, metaKey}) {
  const sign = /^[^\w ]$/.test(key);
  return metaKey || (sign ? ctrlKey && !altKey : ctrlKey || altKey);
}

function onKey(event) {
  const action = ACTIONS.get(event.key.length === 1 ? event.key.toLowerCase() : event.key);
  if (!action || isTheBrowsers(event)) return;
  event.preventDefault(); // Or a list that has the focus would change.
  action(event);
}

function listenToControls() {
  for (const [keys, meaning] of KEYS) {
    add($("keys"), "dt", keys);
    add($("keys"), "dd", meaning);
  }
  onkeydown = onKey;
  onkeyup = event => {
    if (event.key === " ") event.preventDefault(); // Or a button that has the focus would click.
    else if (event.key.startsWith("Arrow")) writeLink();
  };
  $("play").onclick = togglePlay;
  $("zoom").onclick = () => onCamera(zoom, camera.zoom > 1 ? 0 : 2)();
  $("slider").oninput = () => seek($("slider").valueAsNumber, {hurried: true});
  $("slider").onchange = () => writeLink();
  $("seat").onchange = () => follow(Number($("seat").value));
  $("fog").onchange = () => showFog(Number($("fog").value));
  $("games").onbeforetoggle = ({newState}) => {
    if (newState === "open") buildGameList();
  };
}
