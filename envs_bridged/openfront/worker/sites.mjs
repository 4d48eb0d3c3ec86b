// Where a seat may aim. Each finder gives the fitting tile of a block, or -1.

import { STRUCTURES } from "./contract.mjs";
import { blockTiles, bodyAt } from "./maps.mjs";
import { OWNER } from "./session.mjs";

const RADIUS = 4; // Of a spawn's disc.
const DISC = 52; // Tiles in a spawn's disc.

/** Counts, for every tile, the structures that are too near for another to be built there. */
export class Crowding {
  #counted = new Set();

  constructor(game) {
    this.game = game;
    this.counts = new Uint8Array(game.width() * game.height());
  }

  update(units) {
    for (const unit of this.#counted) {
      if (unit.isActive()) continue;
      this.#counted.delete(unit);
      this.#stamp(unit.tile(), -1);
    }
    for (const unit of units) {
      if (this.#counted.has(unit) || !STRUCTURES.includes(unit.type())) continue;
      this.#counted.add(unit);
      this.#stamp(unit.tile(), 1);
    }
  }

  #stamp(centre, change) {
    const reach = this.game.config().structureMinDist();
    const near = this.game.circleSearch(centre, reach, (_, squared) => squared < reach * reach);
    for (const tile of near) this.counts[tile] += change;
  }
}

export function spawnTile(session, { open, middles }, block) {
  const [{ game, state }, middle] = [session, middles[block]];
  if (middle < 0 || !open[middle] || state[middle] & OWNER) return -1;
  const [width, x, y] = [game.width(), game.x(middle), game.y(middle)];
  let free = 0;
  for (let dy = -RADIUS; dy < RADIUS && y + dy < game.height(); dy++) {
    for (let dx = -RADIUS; dx < RADIUS && x + dx < width; dx++) {
      const tile = middle + dy * width + dx;
      const inside = (dx + 0.5) ** 2 + (dy + 0.5) ** 2 <= RADIUS * RADIUS;
      if (inside && open[tile] && !(state[tile] & OWNER)) free++;
    }
  }
  return 2 * free > DISC ? middle : -1;
}

/** The bodies of water that these units are on or beside. */
export function bodiesOf(game, units) {
  return units.filter((unit) => !unit.isUnderConstruction()).map((u) => bodyAt(game, u.tile()));
}

export function seaTile({ seas: { starts, tiles, bodies } }, block, wanted) {
  for (let i = starts[block]; i < starts[block + 1]; i++) {
    if (wanted.includes(bodies[i])) return tiles[i];
  }
  return -1;
}

/** The sites of one seat. The scene fills `hostile`, `invadable` and `touched`. */
export class Sites {
  constructor(session, crowding, row, rows) {
    this.session = session;
    this.state = session.state;
    this.rowOf = session.rowOf;
    this.crowded = crowding.counts;
    this.row = row;
    this.hostile = new Uint8Array(rows);
    this.invadable = new Uint8Array(rows);
    this.touched = []; // The bodies of water on the seat's shore.
  }

  #holder(tile) {
    return this.rowOf[this.state[tile] & OWNER];
  }

  ground({ middles }, block) {
    const tile = middles[block];
    return tile >= 0 && this.#holder(tile) === this.row && !this.crowded[tile] ? tile : -1;
  }

  coast({ shores: { starts, tiles } }, block) {
    const fits = (tile) => this.#holder(tile) === this.row && !this.crowded[tile];
    return tiles.subarray(starts[block], starts[block + 1]).find(fits) ?? -1;
  }

  landing({ shores: { starts, tiles, bodies } }, block) {
    let missed = -1;
    for (let i = starts[block]; i < starts[block + 1]; i++) {
      if (bodies[i] === missed) continue;
      if (!this.touched.includes(bodies[i])) missed = bodies[i];
      else if (this.invadable[this.#holder(tiles[i])]) return tiles[i];
    }
    return -1;
  }

  strike(_, block) {
    const tiles = blockTiles(this.session.game, block);
    return tiles.find((tile) => this.hostile[this.#holder(tile)]) ?? -1;
  }
}
