// Reads the checkout's maps, and tabulates what a scene needs to know about their terrain.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BLOCK, CELL, CHECKOUT, Refusal } from "./contract.mjs";
import { engine } from "./engine.mjs";

const FOLDER = join(CHECKOUT, "resources", "maps");

/** The folder and the engine's name of a map, given either. */
export function findMap(given) {
  const maps = Object.entries(engine.GameMapType).map(([key, name]) => [key.toLowerCase(), name]);
  const found = maps.find((names) => names.includes(given));
  if (found) return found;
  const known = maps.map(([folder]) => folder).join(", ");
  throw new Refusal(`OpenFront has no map ${JSON.stringify(given)}. It has ${known}.`);
}

function read(path, decode = (bytes) => bytes) {
  try {
    return decode(readFileSync(path));
  } catch (error) {
    throw new Refusal(`Cannot read ${path}: ${error.code ?? error.message}. Restore the file.`);
  }
}

/** What the engine's loader asks for, read afresh because the engine writes to all of it. */
export function mapFiles(folder) {
  const decode = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
  const manifest = read(join(FOLDER, folder, "manifest.json"), decode);
  const files = { manifest: async () => manifest };
  for (const scale of ["map", "map4x", "map16x"]) {
    files[`${scale}Bin`] = async () => {
      const path = join(FOLDER, folder, `${scale}.bin`);
      const bytes = new Uint8Array(read(path));
      const { width, height } = manifest?.[scale] ?? {};
      if (bytes.length === width * height) return bytes;
      throw new Refusal(
        `${path} has ${bytes.length} bytes, but its manifest says ${width}x${height} tiles, ` +
          "of one byte each. Restore the map's folder.",
      );
    };
  }
  return files;
}

// Offsets within a block, nearest to its middle first.
const OFFSETS = Array.from({ length: BLOCK * BLOCK }, (_, i) => [i % BLOCK, Math.floor(i / BLOCK)]);
const remoteness = ([x, y]) => (x - BLOCK / 2) ** 2 + (y - BLOCK / 2) ** 2;
OFFSETS.sort((a, b) => remoteness(a) - remoteness(b));

/** The tiles of a block, nearest to its middle first. Blocks are numbered row by row. */
export function blockTiles(map, block) {
  const columns = Math.ceil(map.width() / BLOCK);
  const [left, top] = [(block % columns) * BLOCK, Math.floor(block / columns) * BLOCK];
  const inside = OFFSETS.filter(([x, y]) => map.isValidCoord(left + x, top + y));
  return inside.map(([x, y]) => map.ref(left + x, top + y));
}

/** A body of water is one of the engine's components, and -1 is none. */
export const bodyAt = (game, tile) => game.getWaterComponent(tile) ?? -1;

export const SHORE = 2;

/** Block b's entries are those from starts[b] up to starts[b + 1]. */
function flatten(game, lists) {
  const starts = new Int32Array(lists.length + 1);
  lists.forEach((list, block) => (starts[block + 1] = starts[block] + list.length));
  const tiles = Int32Array.from(lists.flat());
  return { starts, tiles, bodies: tiles.map((tile) => bodyAt(game, tile)) };
}

/** Flat arrays, because the ticks between two scenes leave little of them in the CPU's cache. */
export function tabulate(game) {
  const map = game.map();
  const [width, height] = [map.width(), map.height()];
  const open = new Uint8Array(width * height); // Land that can be owned: 1, or else SHORE.
  for (let tile = 0; tile < open.length; tile++) {
    const impassable = map.isImpassable?.(tile); // Older commits have no such land.
    if (map.isLand(tile) && !impassable) open[tile] = map.isShore(tile) ? SHORE : 1;
  }

  const [cellRows, cellColumns] = [Math.ceil(height / CELL), Math.ceil(width / CELL)];
  const samples = new Int32Array(cellRows * cellColumns).fill(-1); // Each cell's first land tile.
  for (let tile = open.length - 1; tile >= 0; tile--) {
    const cell = Math.floor(map.y(tile) / CELL) * cellColumns + Math.floor(map.x(tile) / CELL);
    if (map.isLand(tile)) samples[cell] = tile;
  }

  const [rows, columns] = [Math.ceil(height / BLOCK), Math.ceil(width / BLOCK)];
  const middles = new Int32Array(rows * columns).fill(-1);
  const [shores, seas] = [[], []];
  for (let block = 0; block < middles.length; block++) {
    const [x, y] = [block % columns, Math.floor(block / columns)].map((i) => (i + 0.5) * BLOCK);
    if (map.isValidCoord(x, y)) middles[block] = map.ref(x, y);
    const tiles = blockTiles(map, block);
    shores.push(tiles.filter((tile) => open[tile] === SHORE));
    const seen = new Set([-1]); // One tile of each body is enough.
    const isNew = (body) => !seen.has(body) && seen.add(body);
    seas.push(tiles.filter((tile) => map.isWater(tile) && isNew(bodyAt(game, tile))));
  }
  const lists = { shores: flatten(game, shores), seas: flatten(game, seas) };
  const shoreBody = new Int32Array(open.length);
  lists.shores.tiles.forEach((tile, i) => (shoreBody[tile] = lists.shores.bodies[i]));
  return { open, shoreBody, samples, cellRows, cellColumns, rows, columns, middles, ...lists };
}
