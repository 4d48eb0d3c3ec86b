// Bundles the engine in memory with the checkout's own esbuild. The checkout is not written to.

import { readFileSync, symlinkSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { compileFunction } from "node:vm";
import { CHECKOUT, INSTALLED, Refusal } from "./contract.mjs";

// The loader's cache is private, and would hand one game's owners to the next.
const exposeMapCache = {
  name: "expose-map-cache",
  setup: (build) =>
    build.onLoad({ filter: /[\\/]TerrainMapLoader\.ts$/ }, ({ path }) => ({
      contents: `${readFileSync(path, "utf8")}
        const cacheIfAny = typeof loadedMaps === "undefined" ? undefined : loadedMaps;
        export { cacheIfAny as loadedMaps };`,
      loader: "ts",
    })),
};

/** The names that needs.mjs takes from the bundle. */
export const engine = {};

/** The exports of these files of src/core, by file. */
export async function bundle(files) {
  const packages = "node_modules";
  if (CHECKOUT !== INSTALLED) {
    symlinkSync(join(INSTALLED, packages), join(CHECKOUT, packages), "junction");
  }
  const require = createRequire(join(INSTALLED, "package.json"));
  const esbuild = require("esbuild");
  const lines = files.map((file) => `export * as "${file}" from "./${file}"`);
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
  return module.exports;
}

/** The value as one of the engine's schemas reads it. */
export function parse(schema, value, what) {
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  const { path, message } = error.issues[0];
  throw new Refusal(`The engine refuses ${what}: ${path.join(".")}: ${message.slice(0, 200)}.`);
}
