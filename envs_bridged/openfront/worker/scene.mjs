// Fills a Scene, in one buffer whose layout Python chooses.

import { ALLIED, BLOCK, BUILDS, CELL, CROP, FOREIGN, FREE, OWN } from "./contract.mjs";
import { MAY, SITE, STRUCTURES, TIE, UNITS } from "./contract.mjs";
import { SHORE } from "./maps.mjs";
import { mayAlone, mayAt, mayBuild, mayWith, tiesWith } from "./rights.mjs";
import { FALLOUT, OWNER, kindOf } from "./session.mjs";
import { Crowding, Sites, bodiesOf, seaTile, spawnTile } from "./sites.mjs";

const ARRAYS = {
  bool: Uint8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  int32: Int32Array,
  float32: Float32Array,
};
const SIDE = BLOCK / CELL;
const isStructure = (unit) => STRUCTURES.includes(unit.type());

export class Scene {
  turn = -1; // The one that the buffer shows.
  units = []; // Each seat's list.

  constructor(session, { size, fields, rows, units, cells }) {
    this.session = session;
    this.bytes = new Uint8Array(size);
    const view = ([name, type, offset, length]) => [
      name,
      new ARRAYS[type](this.bytes.buffer, offset, length),
    ];
    this.out = Object.fromEntries(fields.map(view));
    this.rows = rows;
    this.capacity = units;
    this.cellColumns = cells[1];
    this.blockColumns = cells[1] / SIDE;
    this.blockCount = (cells[0] / SIDE) * this.blockColumns;
    this.sums = new Float64Array(3 * rows); // Each row's cells, and the sums of their x and y.
    this.colours = new Uint8Array(rows);
    this.crowding = new Crowding(session.game);
    this.sites = session.seats.map((_, seat) => new Sites(session, this.crowding, seat + 1, rows));
  }

  /** The index of a seat's block in `sites`. */
  place(seat, row, column) {
    return seat * this.blockCount + row * this.blockColumns + column;
  }

  refresh() {
    const { session, out } = this;
    const { game } = session;
    if (this.turn === game.ticks()) return;
    this.turn = game.ticks();
    this.tables = session.tables();
    this.bytes.fill(0);
    // The engine counts the tick in which the phase ends, though nothing moves in it.
    out.tick[0] = Math.max(0, Math.round(game.elapsedGameSeconds() * 10) - 1);
    out.spawning[0] = game.inSpawnPhase();
    out.winner[0] = session.winnerRow();
    out.land[0] = game.numLandTiles() - game.numTilesWithFallout();
    const units = game.units().filter((unit) => UNITS.includes(unit.type()));
    this.crowding.update(units);
    this.#cells();
    this.#players(units);
    this.units = session.seats.map((player, seat) => this.#seat(player, seat, units));
  }

  #cells() {
    const { state, rowOf, game } = this.session;
    const { samples, cellRows, cellColumns } = this.tables;
    const { owner, fallout } = this.out;
    const [sums, width, seats] = [this.sums.fill(0), game.width(), this.session.seats.length];
    for (let y = 0; y < cellRows; y++) {
      for (let x = 0, at = y * this.cellColumns; x < cellColumns; x++, at++) {
        const tile = samples[y * cellColumns + x];
        if (tile < 0) continue;
        const row = rowOf[state[tile] & OWNER];
        owner[at] = row;
        if (state[tile] & FALLOUT) fallout[at] = 1;
        if (row === 0 || row > seats) continue;
        sums[3 * row]++;
        sums[3 * row + 1] += tile % width;
        sums[3 * row + 2] += (tile / width) | 0;
      }
    }
  }

  #players(units) {
    const { out } = this;
    const { game, players, rowOf } = this.session;
    players.forEach((player, row) => {
      if (!player) return;
      out.kind[row] = kindOf(player);
      out.tiles[row] = player.numTilesOwned();
      out.troops[row] = player.troops();
      out.cap[row] = game.config().maxTroops(player);
      out.gold[row] = Number(player.gold());
      out.traitor[row] = player.isTraitor();
      const home = player.spawnTile();
      if (home !== undefined) out.home.set([game.x(home), game.y(home)], 2 * row);
      if (!player.isAlive()) return;
      for (const attack of player.outgoingAttacks()) {
        const [target, troops] = [rowOf[attack.target().smallID()], Math.max(0, attack.troops())];
        out.attacking[row] += troops;
        if (target) out.attacked[target] += troops;
        if (row <= this.sites.length) out.sent[(row - 1) * this.rows + target] += troops;
        if (target && target <= this.sites.length) {
          out.received[(target - 1) * this.rows + row] += troops;
        }
      }
    });
    for (const unit of units) {
      const row = rowOf[unit.owner().smallID()];
      if (unit.type() === "Transport") this.#boat(unit, row);
      if (!isStructure(unit) || unit.isUnderConstruction()) continue;
      if (unit.type() !== "Defense Post") out.levels[row] += unit.level();
      if (unit.type() === "Port") out.ports[row] += unit.level();
    }
  }

  #boat(boat, row) {
    const { out, rows } = this;
    const { state, rowOf, seats } = this.session;
    const target = rowOf[state[boat.targetTile()] & OWNER];
    out.attacking[row] += boat.troops();
    if (row <= seats.length) out.sailing[(row - 1) * rows + target] += boat.troops();
    if (target && target !== row && target <= seats.length) {
      out.landing[(target - 1) * rows + row] += boat.troops();
    }
  }

  #seat(player, seat, units) {
    const { game } = this.session;
    const [x, y] = this.#centre(player, seat + 1);
    this.out.centre.set([x, y], 2 * seat);
    this.out.may[seat * this.rows] = MAY.wait;
    this.colours.fill(FOREIGN);
    this.colours[0] = FREE;
    this.colours[seat + 1] = OWN;
    const plays = Boolean(player?.isAlive()) && !game.inSpawnPhase();
    if (player) {
      this.#borders(player, seat, plays);
      this.#prices(player, seat, plays);
      if (game.inSpawnPhase()) this.#spawns(seat);
    }
    if (plays) {
      this.#relations(player, seat);
      this.#sites(player, seat);
    }
    this.#crop(seat, x - CROP / 2, y - CROP / 2);
    return player ? this.#units(player, seat, units, game.ref(x, y), plays) : [];
  }

  #centre(player, row) {
    const { game } = this.session;
    if (!player?.isAlive()) return [game.width() >> 1, game.height() >> 1];
    let [count, x, y] = this.sums.subarray(3 * row, 3 * row + 3);
    // Cells are too coarse for a small country, and may miss it altogether.
    if (count < 16) {
      [count, x, y] = [player.numTilesOwned(), 0, 0];
      for (const tile of player.tiles()) [x, y] = [x + game.x(tile), y + game.y(tile)];
    }
    return [Math.round(x / count), Math.round(y / count)];
  }

  /** One walk along the seat's border, which also finds its coasts. */
  #borders(player, seat, plays) {
    const { game, state, rowOf } = this.session;
    const { open, shoreBody } = this.tables;
    const { border, sites } = this.out;
    const { crowded, touched } = this.sites[seat];
    const [width, first] = [game.width(), seat * this.rows];
    touched.length = 0;
    player.borderTiles().forEach((tile) => {
      const x = tile % width;
      if (plays && open[tile] === SHORE) {
        const place = this.place(seat, (tile / width / BLOCK) | 0, (x / BLOCK) | 0);
        if (!crowded[tile]) sites[place] = SITE.coast;
        if (shoreBody[tile] >= 0 && !touched.includes(shoreBody[tile])) {
          touched.push(shoreBody[tile]);
        }
      }
      const up = tile - width;
      const down = tile + width;
      if (up >= 0 && open[up]) border[first + rowOf[state[up] & OWNER]]++;
      if (down < open.length && open[down]) border[first + rowOf[state[down] & OWNER]]++;
      if (x > 0 && open[tile - 1]) border[first + rowOf[state[tile - 1] & OWNER]]++;
      if (x + 1 < width && open[tile + 1]) border[first + rowOf[state[tile + 1] & OWNER]]++;
    });
    border[first + seat + 1] = 0;
  }

  #prices(player, seat, plays) {
    const { game } = this.session;
    BUILDS.forEach((type, build) => {
      const price = game.unitInfo(type).cost(game, player);
      this.out.prices[seat * BUILDS.length + build] = Number(price);
      this.out.builds[seat * BUILDS.length + build] = plays && mayBuild(game, player, type, price);
    });
  }

  #spawns(seat) {
    this.out.may[seat * this.rows] = MAY.spawn;
    const { columns, middles } = this.tables;
    for (let block = 0; block < middles.length; block++) {
      if (spawnTile(this.session, this.tables, block) < 0) continue;
      this.out.sites[this.place(seat, Math.floor(block / columns), block % columns)] = SITE.spawn;
    }
  }

  #relations(player, seat) {
    const { game, players, rowOf } = this.session;
    const { ties, may, border, expiry } = this.out;
    const { hostile, invadable } = this.sites[seat];
    const first = seat * this.rows;
    const at = (other) => first + rowOf[other.smallID()];
    for (const ask of player.incomingAllianceRequests()) ties[at(ask.requestor())] |= TIE.asks;
    for (const ask of player.outgoingAllianceRequests()) ties[at(ask.recipient())] |= TIE.asked;
    for (const target of player.targets()) ties[at(target)] |= TIE.targeted;
    for (const alliance of player.alliances()) {
      expiry[at(alliance.other(player))] = Math.max(0, alliance.expiresAt() - game.ticks());
    }
    may[first] = mayAlone(game, player, border[first] > 0);
    invadable[0] = 1;
    players.forEach((other, row) => {
      if (!other || other === player) return;
      const here = first + row;
      if (!other.isAlive()) {
        ties[here] = 0;
        return;
      }
      ties[here] |= tiesWith(player, other);
      may[here] = mayAt(game, player, other, ties[here], border[here] > 0);
      hostile[row] = !(ties[here] & TIE.allied);
      invadable[row] = player.canAttackPlayer(other);
      if (!hostile[row]) this.colours[row] = ALLIED;
    });
    for (const attack of player.outgoingAttacks()) {
      if (!attack.retreating()) may[at(attack.target())] |= MAY.retreat;
    }
  }

  #sites(player, seat) {
    const { tables, cellColumns } = this;
    const { owner, sites: bits } = this.out;
    const sites = this.sites[seat];
    const { hostile, touched } = sites;
    const waters = bodiesOf(this.session.game, player.units("Port", "Warship"));
    for (let row = 0, block = 0; row < tables.rows; row++) {
      const first = this.place(seat, row, 0);
      for (let column = 0; column < tables.columns; column++, block++) {
        let found = sites.ground(tables, block) < 0 ? 0 : SITE.ground;
        if (touched.length && sites.landing(tables, block) >= 0) found |= SITE.landing;
        if (waters.length && seaTile(tables, block, waters) >= 0) found |= SITE.sea;
        // The block's four cells stand for its tiles.
        const upper = SIDE * (row * cellColumns + column);
        const lower = upper + cellColumns;
        if (hostile[owner[upper]] | hostile[owner[upper + 1]]) found |= SITE.strike;
        else if (hostile[owner[lower]] | hostile[owner[lower + 1]]) found |= SITE.strike;
        bits[first + column] |= found;
      }
    }
  }

  #crop(seat, left, top) {
    const { game, state, rowOf } = this.session;
    const [{ open }, { crop }, { colours }] = [this.tables, this.out, this];
    const width = game.width();
    const [right, bottom] = [Math.min(width, left + CROP), Math.min(game.height(), top + CROP)];
    for (let y = Math.max(0, top); y < bottom; y++) {
      const start = (seat * CROP + y - top) * CROP - left;
      for (let x = Math.max(0, left), tile = y * width + x; x < right; x++, tile++) {
        if (open[tile]) crop[start + x] = colours[rowOf[state[tile] & OWNER]];
      }
    }
  }

  #units(player, seat, units, centre, plays) {
    const { game, rowOf } = this.session;
    const { out } = this;
    const rank = (unit) => {
      if (unit.owner() !== player) return game.euclideanDistSquared(unit.tile(), centre);
      return isStructure(unit) ? -1 : -2;
    };
    const ranked = units.map((unit) => [rank(unit), unit]).sort((a, b) => a[0] - b[0]);
    return ranked.slice(0, this.capacity).map(([, unit], place) => {
      const [at, tile] = [seat * this.capacity + place, unit.tile()];
      const aim = unit.type() === "Warship" ? unit.warshipState().patrolTile : unit.targetTile();
      const goal = aim ?? tile;
      out.unit_kind[at] = UNITS.indexOf(unit.type());
      out.unit_owner[at] = rowOf[unit.owner().smallID()];
      out.unit_place.set([game.x(tile), game.y(tile), game.x(goal), game.y(goal)], 4 * at);
      out.unit_level[at] = unit.isUnderConstruction() ? 0 : unit.level();
      out.unit_troops[at] = unit.troops();
      out.unit_may[at] = plays ? mayWith(game, player, unit) : 0;
      return unit;
    });
  }
}
