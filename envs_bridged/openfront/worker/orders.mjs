// Turns the seats' orders into intents, and sees the spawn phase through.

import { BLOCK, BUILDS, ORDERS, Refusal, SITE } from "./contract.mjs";
import { mayWith } from "./rights.mjs";
import { bodiesOf, seaTile, spawnTile } from "./sites.mjs";

const FIELDS = ["order", "player", "x", "y", "unit", "build", "share"];
const PLACING = 3; // Turns until bots and nations have land.
const SPARE = 10; // Turns of a timed spawn phase that are kept for the seats.

/** One order for each seat, from float64 [FIELDS, seats]. */
export function unpack(bytes) {
  const numbers = new Float64Array(bytes.buffer);
  const seats = numbers.length / FIELDS.length;
  const entries = (seat) => FIELDS.map((field, i) => [field, numbers[i * seats + seat]]);
  return Array.from({ length: seats }, (_, seat) => Object.fromEntries(entries(seat)));
}

// The fields of each type of intent, but for the type and the sender.
const toRecipient = ({ other }) => ({ recipient: other.id() });
const DETAILS = {
  spawn: ({ tile }) => ({ tile }),
  attack: ({ other, amount }) => ({ targetID: other.id(), troops: amount }),
  cancel_attack: ({ player, other }) =>
    player
      .outgoingAttacks()
      .filter((each) => each.target() === other && !each.retreating())
      .map((each) => ({ attackID: each.id() })),
  build_unit: ({ build, tile }) => ({ unit: build, tile }),
  upgrade_structure: ({ unit }) => ({ unit: unit.type(), unitId: unit.id() }),
  delete_unit: ({ unit }) => ({ unitId: unit.id() }),
  boat: ({ tile, amount }) => ({ troops: amount, dst: tile }),
  cancel_boat: ({ unit }) => ({ unitID: unit.id() }),
  move_warship: ({ unit, tile }) => ({ unitIds: [unit.id()], tile }),
  allianceRequest: toRecipient,
  allianceReject: ({ other }) => ({ requestor: other.id() }),
  allianceExtension: toRecipient,
  breakAlliance: toRecipient,
  targetPlayer: ({ other }) => ({ target: other.id() }),
  donate_gold: ({ other, amount }) => ({ recipient: other.id(), gold: amount }),
  donate_troops: ({ other, amount }) => ({ recipient: other.id(), troops: amount }),
  embargo: ({ other, action }) => ({ targetID: other.id(), action }),
  embargo_all: ({ action }) => ({ action }),
};

function aim(scene, seat, site, { x, y }, unit) {
  const { session, tables } = scene;
  const { game } = session;
  const [column, row] = [Math.floor(x / BLOCK), Math.floor(y / BLOCK)];
  if (!(column >= 0 && column < tables.columns && row >= 0 && row < tables.rows)) return -1;
  if (!(scene.out.sites[scene.place(seat, row, column)] & SITE[site])) return -1;
  const block = row * tables.columns + column;
  if (site === "spawn") return tables.middles[block];
  if (site !== "sea") return scene.sites[seat][site](tables, block);
  return seaTile(tables, block, bodiesOf(game, unit ? [unit] : session.seats[seat].units("Port")));
}

function seatIntents(scene, seat, order, shown) {
  const { game, seats, players } = scene.session;
  const [player, kind, bit] = [seats[seat], ORDERS[order.order], 1 << order.order];
  if (!player || !kind?.intent) return [];
  const row = kind.player ? order.player : 0;
  if (!(row >= 0 && row < scene.rows && scene.out.may[seat * scene.rows + row] & bit)) return [];
  const action = kind.name.startsWith("lift_") ? "stop" : "start"; // Of an embargo.
  const args = { player, other: players[row] ?? game.terraNullius(), action };
  if (kind.unit) {
    args.unit = shown[order.unit];
    if (!args.unit || !(mayWith(game, player, args.unit) & bit)) return [];
  }
  if (kind.builds.length) {
    args.build = BUILDS[order.build];
    const affordable = scene.out.builds[seat * BUILDS.length + order.build];
    if (!kind.builds.includes(args.build) || !affordable) return [];
  }
  if (kind.site) {
    args.tile = aim(scene, seat, kind.site, order, args.unit);
    if (args.tile < 0) return [];
  }
  if (kind.share) {
    const stock = kind.name === "give_gold" ? Number(player.gold()) : player.troops();
    // In float32, as the native rules multiply.
    args.amount = Math.min(Math.floor(Math.fround(order.share * stock)), stock);
    if (!(args.amount >= 1)) return [];
  }
  const stamp = (details) => ({ type: kind.intent, ...details, clientID: player.clientID() });
  return [DETAILS[kind.intent](args)].flat().map(stamp);
}

/** `shown` holds each seat's units in the last scene that Python was sent. */
export function intents(scene, orders, shown) {
  scene.refresh();
  return orders.flatMap((order, seat) => seatIntents(scene, seat, order, shown[seat] ?? []));
}

const isTimed = (session) => session.info.config.gameType !== "Singleplayer";

/** Nations keep moving during a timed phase, so most of that is played before the seats look. */
export function place(session) {
  const turns = isTimed(session) ? session.game.config().numSpawnPhaseTurns() - SPARE : PLACING;
  while (session.game.ticks() < turns && session.game.inSpawnPhase()) session.tick();
}

/** Play to the end of the phase. A seat left without land gets the nearest site that is free. */
export function spawn(scene, orders) {
  const { session } = scene;
  const { game, seats } = session;
  const send = (turn) => {
    session.tick(turn);
    if (game.inSpawnPhase()) session.tick(); // An intent takes effect in the turn after its own.
  };
  if (!game.inSpawnPhase()) return;
  send(intents(scene, orders, []));
  if (game.inSpawnPhase() && seats.some((player) => player && !player.isAlive())) {
    const tables = session.tables();
    const free = [...tables.middles].filter((_, block) => spawnTile(session, tables, block) >= 0);
    const second = seats.flatMap((player, seat) => {
      if (!player || player.isAlive() || !free.length) return [];
      const { x, y } = orders[seat];
      const distance = (tile) => (game.x(tile) - x) ** 2 + (game.y(tile) - y) ** 2;
      const tile = free.sort((a, b) => distance(a) - distance(b)).shift();
      return [{ type: "spawn", tile, clientID: player.clientID() }];
    });
    send(second);
  }
  if (game.inSpawnPhase() && !isTimed(session)) {
    throw new Refusal("The map has no room left to spawn in. Use fewer bots or a larger map.");
  }
  while (game.inSpawnPhase()) session.tick();
}
