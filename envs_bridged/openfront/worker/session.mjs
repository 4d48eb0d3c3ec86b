// One game: its turns, the rows of its players and its record.

import { BOT, HUMAN, NATION, Refusal } from "./contract.mjs";
import { engine, parse } from "./engine.mjs";
import { findMap, mapFiles, tabulate } from "./maps.mjs";

const KINDS = { HUMAN, BOT, NATION };
export const kindOf = (player) => KINDS[player.type()];

// The engine's tile state.
export const OWNER = 0xfff;
export const FALLOUT = 1 << 13;

const pristineTables = new Map();

export class Session {
  log = []; // The turns that have intents or a hash.
  rowOf = new Uint16Array(OWNER + 1); // By small id.
  #hash = null;
  #winner;
  #failure;
  #tables;
  #terrainVersion;
  #placed = 0;
  // The engine keeps these in static fields, through which games would affect each other.
  #statics = [
    [engine.NationMIRVBehavior, "recentMirvTargets", new Map()],
    [engine.TradeShipExecution, "_staggerCounter", 0],
    [engine.TransportShipExecution, "_staggerCounter", 0],
  ];

  async open(given, clients, attackSeed) {
    const [folder, gameMap] = findMap(given.config?.gameMap);
    const named = { ...given, config: { ...given.config, gameMap } };
    const info = parse(engine.GameStartInfoSchema, named, "this game's settings");
    // An archived record has clans and friends that its server hid, and teams depend on them.
    this.info = engine.toWireGameStartInfo?.(info) ?? info;
    const files = mapFiles(folder);
    engine.loadedMaps.clear();
    const loader = { getMapData: () => files };
    this.runner = await engine.createGameRunner(this.info, undefined, loader, (update) =>
      this.#hear(update),
    );
    const game = (this.game = this.runner.game);
    this.state = game.tileStateBuffer();
    this.land = game.numLandTiles();
    this.seats = clients.map((client) => {
      const player = client === null ? null : game.playerByClientID(client);
      if (client !== null && !player) throw new Refusal(`${client} is no player of this game.`);
      return player;
    });
    this.players = [null, ...this.seats]; // By row.
    this.#placeNewcomers();
    const unseated = this.info.players.length - this.seats.filter(Boolean).length;
    this.rows = 1 + clients.length + unseated + game.nations().length + this.info.config.bots;
    if (attackSeed !== null) this.#reseedAttacks(attackSeed);
  }

  #placeNewcomers() {
    const newcomers = this.game.allPlayers().slice(this.#placed);
    this.#placed += newcomers.length;
    newcomers.sort((a, b) => (kindOf(b) === HUMAN) - (kindOf(a) === HUMAN));
    for (const player of newcomers) {
      const seat = this.seats.indexOf(player);
      this.rowOf[player.smallID()] = seat < 0 ? this.players.push(player) - 1 : seat + 1;
    }
  }

  #reseedAttacks(seed) {
    const add = this.game.addExecution.bind(this.game);
    this.game.addExecution = (...executions) => {
      for (const each of executions) {
        if (each instanceof engine.AttackExecution) each.random = new engine.PseudoRandom(seed);
      }
      add(...executions);
    };
  }

  #hear({ updates, errMsg, stack }) {
    if (!updates) {
      this.#failure = stack ?? errMsg;
      return;
    }
    this.#hash = updates[engine.GameUpdateType.Hash][0]?.hash ?? null;
    this.#winner ??= updates[engine.GameUpdateType.Win][0]?.winner;
  }

  /** Play one turn, and return its hash or null. */
  tick(intents = []) {
    const turnNumber = this.game.ticks();
    for (const [holder, name, value] of this.#statics) holder[name] = value;
    this.runner.addTurn({ turnNumber, intents });
    if (!this.runner.executeNextTick()) {
      throw new Refusal(`The engine failed in turn ${turnNumber}: ${this.#failure}`);
    }
    for (const entry of this.#statics) entry[2] = entry[0][entry[1]];
    if (this.game.playerBySmallID(this.#placed + 1)) this.#placeNewcomers();
    if (this.#hash !== null) this.log.push({ turnNumber, intents, hash: this.#hash });
    else if (intents.length) this.log.push({ turnNumber, intents });
    return this.#hash;
  }

  /** Games on one map share their tables, until a bomb turns land into water. */
  tables() {
    const { game, info } = this;
    if (game.numLandTiles() === this.land) {
      const key = [info.config.gameMap, info.config.gameMapSize, info.config.disableNavMesh].join();
      if (!pristineTables.has(key)) pristineTables.set(key, tabulate(game));
      return pristineTables.get(key);
    }
    const version = `${game.numLandTiles()} ${game.waterGraphVersion()}`;
    if (version !== this.#terrainVersion) this.#tables = tabulate(game);
    this.#terrainVersion = version;
    return this.#tables;
  }

  /** A team is stood for by its largest member. */
  winnerRow() {
    let winner = this.game.getWinner();
    if (typeof winner === "string") {
      const members = this.game.allPlayers().filter((player) => player.team() === winner);
      [winner] = members.sort((a, b) => b.numTilesOwned() - a.numTilesOwned());
    }
    return winner ? this.rowOf[winner.smallID()] : 0;
  }

  record(gitCommit) {
    const { game, info } = this;
    const stats = game.stats().stats();
    const milliseconds = game.ticks() * game.config().msPerTick();
    let winner = this.#winner;
    // The schema allows fewer letters than the maps use in their nations' names.
    if (!engine.WinnerSchema.safeParse(winner).success) {
      winner = winner.map((text) => text.normalize("NFKD").replace(/[^\w .'-]/g, ""));
    }
    const record = {
      version: engine.GameRecordSchema.shape.version.value,
      gitCommit,
      domain: "localhost",
      subdomain: "",
      info: {
        ...info,
        players: info.players.map((p) => ({ ...p, persistentID: null, stats: stats[p.clientID] })),
        lobbyFillTime: 0,
        start: info.lobbyCreatedAt,
        end: info.lobbyCreatedAt + milliseconds,
        duration: Math.floor(milliseconds / 1000),
        num_turns: game.ticks(),
        winner,
      },
      turns: this.log,
    };
    const text = JSON.stringify(record, (_, v) => (typeof v === "bigint" ? String(v) : v));
    parse(engine.GameRecordSchema, JSON.parse(text), "this game's record");
    return text;
  }
}
