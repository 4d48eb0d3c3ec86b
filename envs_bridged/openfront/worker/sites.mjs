// Where a seat may aim. Each finder gives the fitting tile of a block, or -1, so that the masks
// and the orders cannot disagree.

import { BLOCK, STRUCTURES } from "./contract.mjs";
import { blockTiles, bodyAt } from "./maps.mjs";
import { OWNER } from "./session.mjs";

const RADIUS = 4; // Of a spawn's disc,
const DISC = 52; // and its tiles.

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

export function spawnTile(session, { open }, { middle }) {
  const { game, state } = session;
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

export function seaTile({ seas, seaBodies }, bodies) {
  for (let i = 0; i < seas.length; i++) if (bodies.includes(seaBodies[i])) return seas[i];
  return -1;
}

/** The sites of one seat. The arrays by row are the scene's to fill. */
export class Sites {
  constructor(session, crowding, row, rows) {
    this.session = session;
    this.state = session.state;
    this.rowOf = session.rowOf;
    this.crowded = crowding.counts;
    this.row = row;
    this.hostile = new Uint8Array(rows);
    this.invadable = new Uint8Array(rows);
    this.touched = new Set(); // Bodies of water.
  }

  #holder(tile) {
    return this.rowOf[this.state[tile] & OWNER];
  }

  ground({ middle }) {
    return middle >= 0 && this.#holder(middle) === this.row && !this.crowded[middle] ? middle : -1;
  }

  coast({ shores }) {
    for (let i = 0; i < shores.length; i++) {
      if (this.#holder(shores[i]) === this.row && !this.crowded[shores[i]]) return shores[i];
    }
    return -1;
  }

  landing({ shores, shoreBodies }) {
    let missed = -1;
    for (let i = 0; i < shores.length; i++) {
      if (shoreBodies[i] === missed || !this.invadable[this.#holder(shores[i])]) continue;
      if (this.touched.has(shoreBodies[i])) return shores[i];
      missed = shoreBodies[i];
    }
    return -1;
  }

  /** The mask goes by the block's cells instead, which is cheaper and implies this. */
  strike({ row, column }) {
    const tiles = blockTiles(this.session.game, column * BLOCK, row * BLOCK);
    return tiles.find((tile) => this.hostile[this.#holder(tile)]) ?? -1;
  }

  /** Note the waters that the seat's shore touches. */
  survey(blocks) {
    this.touched.clear();
    let last = -1;
    for (const { shores, shoreBodies } of blocks) {
      for (let i = 0; i < shores.length; i++) {
        if (shoreBodies[i] === last || this.#holder(shores[i]) !== this.row) continue;
        last = shoreBodies[i];
        if (last >= 0) this.touched.add(last);
      }
    }
  }
}
