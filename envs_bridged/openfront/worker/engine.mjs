// Bundles the engine in memory with the checkout's own esbuild. Nothing there is written to.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { compileFunction } from "node:vm";
import { CHECKOUT, Refusal } from "./contract.mjs";

const NEEDED = {
  GameRunner: "createGameRunner",
  PseudoRandom: "PseudoRandom",
  Schemas: "GameRecordSchema, GameStartInfoSchema, WinnerSchema",
  "execution/AttackExecution": "AttackExecution",
  "execution/TradeShipExecution": "TradeShipExecution",
  "execution/TransportShipExecution": "TransportShipExecution",
  "execution/nation/NationMIRVBehavior": "NationMIRVBehavior",
  "game/Game": "GameMapType",
  "game/GameUpdates": "GameUpdateType",
  "game/TerrainMapLoader": "loadedMaps",
};

// The loader's cache is private, and would hand one game's owners to the next.
const exposeMapCache = {
  name: "expose-map-cache",
  setup: (build) =>
    build.onLoad({ filter: /[\\/]TerrainMapLoader\.ts$/ }, ({ path }) => ({
      contents: `${readFileSync(path, "utf8")}\nexport { loadedMaps };`,
      loader: "ts",
    })),
};

export const engine = {};

export async function load() {
  const require = createRequire(join(CHECKOUT, "package.json"));
  const esbuild = require("esbuild");
  const lines = Object.entries(NEEDED).map(([file, names]) => `export {${names}} from "./${file}"`);
  const { outputFiles } = await esbuild.build({
    stdin: { contents: lines.join("\n"), resolveDir: join(CHECKOUT, "src", "core"), loader: "ts" },
    absWorkingDir: CHECKOUT,
    banner: { js: '"use strict";' },
    bundle: true,
    format: "cjs",
    logLevel: "silent",
    platform: "node",
    plugins: [exposeMapCache],
    write: false,
  });
  await esbuild.stop();
  const module = {};
  const run = compileFunction(outputFiles[0].text, ["module", "require"], { filename: "engine" });
  run(module, require);
  Object.assign(engine, module.exports);
}

/** The value as one of the engine's schemas reads it. */
export function parse(schema, value, what) {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const { path, message } = error.issues[0];
  throw new Refusal(`The engine refuses ${what}: ${path.join(".")}: ${message.slice(0, 200)}.`);
}
