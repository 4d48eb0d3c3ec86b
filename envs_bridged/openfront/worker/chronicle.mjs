// What happens in a game, for those who watch it. Only a replay pays for keeping one.

import { BOMBS, HUMAN, UNITS } from "./contract.mjs";
import { engine } from "./engine.mjs";
import { kindOf } from "./session.mjs";

const LONGEST = 170; // Minutes, after which the largest player wins a game without a timer.
const isHuman = (player) => Boolean(player?.isPlayer()) && kindOf(player) === HUMAN;

/** Have `listener` called after a method, with the same arguments. */
function listen(object, method, listener) {
  const original = object[method].bind(object);
  object[method] = (...args) => {
    const result = original(...args);
    listener(...args);
    return result;
  };
}

export class Chronicle {
  deeds = []; // Those by or on a human, and every elimination.
  victory = null;
  #session;
  #game;
  #homes = new Map(); // A tile of each living player, as of the last turn.
  #conquerors = new Map(); // By victim, in this turn.
  #bomber; // Whose bomb has burst in this turn.

  constructor(session) {
    this.#session = session;
    const game = (this.#game = session.game);
    listen(game.stats(), "attack", (by, on, troops) => this.#attacked(by, on, troops));
    listen(game.stats(), "bombLand", (by) => (this.#bomber = by));
    listen(game, "addUnit", (unit) => this.#built(unit));
    listen(game, "addUpdate", (update) => this.#updated(update));
    listen(game, "conquerPlayer", (by, on) => this.#conquerors.set(on, by));
    listen(game, "setWinner", (winner) => this.#won(winner));
    listen(session, "tick", () => this.#countLiving());
  }

  /** The living players' figures, all units, and the attacks and alliances that involve a human. */
  survey() {
    const units = this.#game.units().filter((unit) => UNITS.includes(unit.type()));
    const players = this.#game.players();
    const attacks = players
      .flatMap((player) => player.outgoingAttacks())
      .filter((attack) => isHuman(attack.attacker()) || isHuman(attack.target()));
    return {
      standings: players.map((player) => [
        this.#index(player),
        this.#share(player.numTilesOwned()),
        player.troops(),
        Number(player.gold()),
      ]),
      units: units.map((unit) => ({
        kind: UNITS.indexOf(unit.type()),
        owner: this.#index(unit.owner()),
        at: this.#place(unit.tile()),
        goal: this.#place(unit.targetTile()),
        level: unit.isUnderConstruction() ? 0 : unit.level(),
        troops: Math.floor(unit.troops()) || undefined,
      })),
      attacks: attacks.map((attack) => ({
        by: this.#index(attack.attacker()),
        on: this.#index(attack.target()),
        troops: Math.max(0, Math.floor(attack.troops())),
        at: this.#place(attack.clusteredPositions()[0]),
      })),
      alliances: players
        .filter(isHuman)
        .flatMap((human) => human.allies().map((ally) => [this.#index(human), this.#index(ally)])),
    };
  }

  /** A player's row less one, or null for free land. */
  #index(player) {
    return player?.isPlayer() ? this.#session.rowOf[player.smallID()] - 1 : null;
  }

  /** Of the land that counts towards a win. */
  #share(tiles) {
    return tiles / Math.max(this.#game.numLandTiles() - this.#game.numTilesWithFallout(), 1);
  }

  #place(tile) {
    return tile === undefined ? undefined : [this.#game.x(tile), this.#game.y(tile)];
  }

  #note(kind, by, on, { tile, troops = 0, unit } = {}) {
    if (!(isHuman(by) || isHuman(on) || kind === "elimination")) return;
    this.deeds.push({
      turn: this.#game.ticks(),
      kind,
      by: this.#index(by),
      on: this.#index(on),
      at: this.#place(tile),
      troops: Math.floor(troops),
      unit,
    });
  }

  #attacked(by, on, troops) {
    if (!on.isPlayer()) return;
    const attack = by.outgoingAttacks().at(-1);
    const kind = attack.sourceTile() === null ? "attack" : "landing";
    this.#note(kind, by, on, { tile: attack.clusteredPositions()[0], troops });
  }

  #built(unit) {
    const [type, by, tile] = [unit.type(), unit.owner(), unit.targetTile() ?? unit.tile()];
    const on = this.#game.owner(tile);
    if (type === "Transport") this.#note("boat", by, on, { tile, troops: unit.troops() });
    else if (BOMBS.includes(type)) this.#note("bomb", by, on, { tile, unit: type });
    else if (UNITS.includes(type)) this.#note("build", by, null, { tile, unit: type });
  }

  #updated(update) {
    const { AllianceRequestReply, BrokeAlliance, AllianceExpired } = engine.GameUpdateType;
    const note = (kind, ...ids) =>
      this.#note(kind, ...ids.map((id) => this.#game.playerBySmallID(id)));
    if (update.type === AllianceRequestReply && update.accepted) {
      note("alliance", update.request.requestorID, update.request.recipientID);
    } else if (update.type === BrokeAlliance) {
      note("betrayal", update.traitorID, update.betrayedID);
    } else if (update.type === AllianceExpired) {
      note("expiry", update.player1ID, update.player2ID);
    }
  }

  /** The engine finds a player dead in the turn after it lost its land, and so does this. */
  #countLiving() {
    const game = this.#game;
    for (const [player, tile] of this.#homes) {
      if (player.isAlive()) continue;
      // The engine names no conqueror where a boat or a bomb took the last tile.
      const taker = game.hasOwner(tile) ? game.owner(tile) : this.#bomber;
      this.#note("elimination", this.#conquerors.get(player) ?? taker, player, { tile });
    }
    const living = game.inSpawnPhase() ? [] : game.players();
    const homeOf = (player) => player.borderTiles().values().next().value;
    this.#homes = new Map(living.map((player) => [player, homeOf(player)]));
    this.#conquerors.clear();
    this.#bomber = undefined;
  }

  /** `winner` is a player, or the name of a team. */
  #won(winner) {
    const game = this.#game;
    const winners = game.allPlayers().filter((each) => each === winner || each.team() === winner);
    const tiles = winners.reduce((sum, each) => sum + each.numTilesOwned(), 0);
    const minutes = this.#session.info.config.maxTimerValue ?? LONGEST;
    this.victory = {
      turn: game.ticks() + 1, // The first that shows it.
      winners: winners.map((each) => this.#index(each)),
      team: typeof winner === "string" ? winner : null,
      share: this.#share(tiles),
      timed: game.elapsedGameSeconds() >= 60 * minutes,
    };
  }
}
