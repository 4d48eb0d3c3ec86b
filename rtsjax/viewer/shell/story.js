// The open game from the followed seat: where it turned, and the events that concern that seat.
const TURNS = "Turning points";
const MOST_FALLS = 3;
const LEAST_FALL = 0.05;
const LONGEST_FALL = 1 / 40; // As a share of the game.

const lastFrame = () => game.frames.length - 1;
const valueOf = (player, curve, number) => game.players[player].curves[curve]?.[number] ?? 0;
const curveTitles = () => Object.keys(game.players[game.seat].curves);

function frameAtOrAfter(time) {
  const number = game.times.findIndex(each => each >= time);
  return number < 0 ? lastFrame() : number;
}

/** The largest falls of a win estimate, as {start, end} frames that do not overlap. */
function falls(win) {
  const longest = Math.ceil(win.length * LONGEST_FALL);
  const found = [];
  for (let start = 0; start < win.length; start++) {
    for (let end = start + 1; end <= start + longest && end < win.length; end++) {
      const drop = win[start] === null || win[end] === null ? 0 : win[start] - win[end];
      // A longer span must have fallen further, or every fall would be stretched to the limit.
      const steepness = drop / (end - start) ** 0.25;
      if (drop >= LEAST_FALL) found.push({start, end, drop, steepness});
    }
  }
  const kept = [];
  for (const fall of found.sort((a, b) => b.steepness - a.steepness)) {
    const apart = kept.every(({start, end}) => fall.end < start || fall.start > end);
    if (apart && kept.length < MOST_FALLS) kept.push(fall);
  }
  return kept.sort((a, b) => b.drop - a.drop);
}

function fallsOfSeat() {
  const {win} = game.players[game.seat];
  return falls(win).map(({start, end}, rank) => {
    const [before, after] = [win[start], win[end]].map(percent);
    const text = `The win estimate of {on} fell from ${before} to ${after}`;
    return {
      time: game.times[start],
      until: game.times[end],
      text: `${text} by ${nameTime(game.times[end])}`,
      brief: `win ${before} → ${after}`,
      largest: rank === 0,
    };
  });
}

/** What the first curve shows without any policy: the last change of the lead, and the peak. */
function turnsOfLead() {
  const [curve] = curveTitles();
  if (!curve || game.players.length < 2) return [];
  const own = game.times.map((_, number) => valueOf(game.seat, curve, number));
  const rivals = [...game.players.keys()].filter(player => player !== game.seat);
  const leads = own.map((value, at) => rivals.every(each => value > valueOf(each, curve, at)));
  const turn = (number, brief) => [{time: game.times[number], text: `{on} ${brief}`, brief}];
  if (leads.at(-1)) return turn(leads.lastIndexOf(false) + 1, `led in ${curve} from here on`);
  const peak = own.lastIndexOf(largest(own, -Infinity));
  return [
    ...leads.includes(true) ? turn(leads.lastIndexOf(true), `last led in ${curve}`) : [],
    ...peak < lastFrame() ? turn(peak, `peaked in ${curve}`) : [],
  ];
}

function eliminations() {
  return playersWhere(game, each => each.eliminated_at !== null).map(player => {
    const {eliminated_at: time, eliminated_by: by, seated} = game.players[player];
    const text = by === null ? "{on} was eliminated" : "{by} eliminated {on}";
    return {time, kind: "Eliminations", text, by, on: player, public: seated};
  });
}

/** In the order of time, each with the `number` of its frame. */
function eventsOfSeat() {
  const turns = [...fallsOfSeat(), ...turnsOfLead()];
  const all = [
    ...turns.map(turn => ({...turn, kind: TURNS, on: game.seat})),
    ...game.events,
    ...eliminations(),
  ];
  const shown = all.filter(event => event.public || [event.by, event.on].includes(game.seat));
  const kinds = [...new Set(shown.map(event => event.kind))];
  const events = shown.map(event => ({...event, number: frameAtOrAfter(event.time)}));
  return {kinds, events: events.sort((a, b) => a.time - b.time)};
}
