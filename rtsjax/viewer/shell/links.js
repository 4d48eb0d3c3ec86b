// The address and the page follow each other.
const LINK_PAUSE = 400; // Milliseconds between hurried writes. Browsers refuse many more.
let linkTimer = null;

function currentLink() {
  const link = new URLSearchParams({game: game.index + 1});
  link.set(game.clock, game.times[Math.floor(position)]);
  if (game.seat !== seatOf({name: contents.followed}, game)) link.set("seat", game.seat);
  if (game.fog !== null) link.set("player", game.fog + 1);
  return `#${link}`;
}

function dropPendingLink() {
  clearTimeout(linkTimer);
  linkTimer = null;
}

/** With `pushState`, the browser's Back undoes the change. */
function writeLink(method = "replaceState") {
  dropPendingLink();
  if (currentLink() === location.hash) return;
  try {
    history[method](null, "", currentLink());
  } catch { /* A sandboxed frame has no address of its own. */ }
}

/** During play, a drag or a held key. */
function writeLinkSoon() {
  linkTimer ??= setTimeout(writeLink, LINK_PAUSE);
}

async function followLink() {
  dropPendingLink();
  const link = new URLSearchParams(location.hash.slice(1));
  const number = name => parseInt(link.get(name));
  const index = clamp((number("game") || 1) - 1, 0, contents.games.length - 1);
  const summary = contents.games[index];
  followed = choice(number("seat"), summary) ?? {name: contents.followed};
  fogOf = viewer.fog ? choice(number("player") - 1, summary) : null;
  if (await openGame(index, number("turn") || number("tick") || 0)) writeLink();
}
