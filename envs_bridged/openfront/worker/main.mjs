// Answers the requests on standard input until it closes.
// A frame, either way, is two uint32 lengths, then that much JSON, then that many raw bytes.

import { readSync, writeSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { census } from "./census.mjs";
import { Chronicle } from "./chronicle.mjs";
import { Refusal, UNITS } from "./contract.mjs";
import { engine, parse } from "./engine.mjs";
import { findMap } from "./maps.mjs";
import { load } from "./needs.mjs";
import { intents, place, spawn, unpack } from "./orders.mjs";
import { Scene } from "./scene.mjs";
import { OWNER, Session, kindOf } from "./session.mjs";
import { decode, encode } from "./wire.mjs";

// The engine logs freely, and standard output is our pipe.
for (const name of Object.keys(console)) {
  if (typeof console[name] === "function") console[name] = () => {};
}

const games = new Map();
let opened = 0;

function show(game) {
  game.scene.refresh();
  game.shown = game.scene.units;
  return game.scene.bytes;
}

// Each returns a value for JSON, or else a typed array.
const COMMANDS = {
  load,
  check: ({ record }) => void parse(engine.GameRecordSchema, record, "the record"),
  folder: ({ map }) => findMap(map)[0],
  encode: ({ message, players }) => encode(message, players),
  decode: ({ players }, _, body) => decode(body, players),
  async open({ info, clients, attack_seed }) {
    await setImmediate(); // Reads block the event loop, which has tidying of its own to do.
    const session = new Session();
    await session.open(info, clients, attack_seed);
    games.set(++opened, { session, scene: null, shown: [] });
    const { rows, game } = session;
    return { game: opened, info: session.info, rows, shape: [game.height(), game.width()] };
  },
  close: ({ game }) => void games.delete(game),
  layout: (layout, game) => void (game.scene = new Scene(game.session, layout)),
  scene: (_, game) => show(game),
  intents: (_, { scene, shown }, body) => intents(scene, unpack(body), shown),
  play: ({ turns }, { session }) => turns.map((turn) => session.tick(turn)),
  place(_, game) {
    place(game.session);
    return show(game);
  },
  spawn(_, game, body) {
    spawn(game.scene, unpack(body));
    return show(game);
  },
  step({ ticks }, game, body) {
    const { session, scene, shown } = game;
    for (let tick = 0; tick < ticks && session.game.getWinner() === null; tick++) {
      session.tick(tick ? [] : intents(scene, unpack(body), shown));
    }
    return show(game);
  },
  time({ turns }, { session }) {
    const before = process.cpuUsage();
    for (const turn of turns) session.tick(turn);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1e6;
  },
  tiles: (_, { session }) => session.state.map((state) => session.rowOf[state & OWNER]),
  terrain: (_, { session: { game, state } }) =>
    new Uint8Array(state.length).map((_, tile) => game.terrainByte(tile)),
  players: (_, { session }) =>
    session.players.flatMap((p, row) =>
      p ? [[row, p.name(), kindOf(p), p.id(), p.clientID()]] : [],
    ),
  units: (_, { session: { game, rowOf } }) =>
    game.units().flatMap((unit) => {
      const [kind, row] = [UNITS.indexOf(unit.type()), rowOf[unit.owner().smallID()]];
      return kind < 0 ? [] : [[kind, row, game.x(unit.tile()), game.y(unit.tile())]];
    }),
  census: (_, { session }) => census(session),
  watch: (_, game) => void (game.chronicle = new Chronicle(game.session)),
  survey: (_, { chronicle }) => chronicle.survey(),
  chronicle: (_, { chronicle: { deeds, victory } }) => ({ deeds, victory }),
  record: ({ commit }, { session }) => session.record(commit),
};

function read(size) {
  const bytes = new Uint8Array(size);
  for (let done = 0; done < size; ) {
    const count = readSync(0, bytes, done, size - done);
    if (count === 0) process.exit(0);
    done += count;
  }
  return bytes;
}

function write(head, body = new Uint8Array()) {
  const text = Buffer.from(JSON.stringify(head));
  const lengths = new Uint8Array(Uint32Array.of(text.length, body.length).buffer);
  const frame = Buffer.concat([lengths, text, body]);
  for (let done = 0; done < frame.length; ) done += writeSync(1, frame, done);
}

const decoder = new TextDecoder();
for (;;) {
  const lengths = new Uint32Array(read(8).buffer);
  const text = decoder.decode(read(lengths[0]));
  const body = read(lengths[1]);
  try {
    const request = JSON.parse(text);
    const value = await COMMANDS[request.command](request, games.get(request.game), body);
    if (ArrayBuffer.isView(value)) write({}, new Uint8Array(value.buffer));
    else write({ value });
  } catch (error) {
    const known = error instanceof Refusal;
    write({ error: known ? error.message : `The engine failed: ${error?.stack ?? error}` });
  }
}
