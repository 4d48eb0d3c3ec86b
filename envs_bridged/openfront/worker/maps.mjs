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

/** The tiles of the block whose corner is given, nearest to its middle first. */
export function blockTiles(map, left, top) {
  const tiles = [];
  for (const [x, y] of OFFSETS) {
    if (map.isValidCoord(left + x, top + y)) tiles.push(map.ref(left + x, top + y));
  }
  return tiles;
}

/** A body of water is one of the engine's components, and -1 is none. */
export const bodyAt = (game, tile) => game.getWaterComponent(tile) ?? -1;

export function tabulate(game) {
  const map = game.map();
  const [width, height] = [map.width(), map.height()];
  const open = new Uint8Array(width * height); // Land that can be owned.
  for (let tile = 0; tile < open.length; tile++) {
    open[tile] = map.isLand(tile) && !map.isImpassable(tile) ? 1 : 0;
  }

  const [cellRows, cellColumns] = [Math.ceil(height / CELL), Math.ceil(width / CELL)];
  const samples = new Int32Array(cellRows * cellColumns).fill(-1); // Each cell's first land tile.
  for (let tile = open.length - 1; tile >= 0; tile--) {
    const cell = Math.floor(map.y(tile) / CELL) * cellColumns + Math.floor(map.x(tile) / CELL);
    if (map.isLand(tile)) samples[cell] = tile;
  }

  const blocks = [];
  for (let row = 0; row * BLOCK < height; row++) {
    for (let column = 0; column * BLOCK < width; column++) {
      const [x, y] = [(column + 0.5) * BLOCK, (row + 0.5) * BLOCK];
      const middle = map.isValidCoord(x, y) ? map.ref(x, y) : -1;
      const block = { row, column, middle, shores: [], shoreBodies: [], seas: [], seaBodies: [] };
      for (const tile of blockTiles(map, column * BLOCK, row * BLOCK)) {
        if (open[tile] && map.isShore(tile)) {
          block.shores.push(tile);
          block.shoreBodies.push(bodyAt(game, tile));
        } else if (map.isWater(tile)) {
          const body = bodyAt(game, tile);
          if (body < 0 || block.seaBodies.includes(body)) continue;
          block.seas.push(tile);
          block.seaBodies.push(body);
        }
      }
      blocks.push(block);
    }
  }
  return { open, samples, cellRows, cellColumns, blocks, columns: Math.ceil(width / BLOCK) };
}
