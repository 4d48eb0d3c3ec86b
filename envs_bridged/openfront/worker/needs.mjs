// What the worker needs of the engine. Any commit that has all of it is accepted.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT, ORDERS, UNITS } from "./contract.mjs";
import { bundle, engine } from "./engine.mjs";
import { FALLOUT, OWNER } from "./session.mjs";

// Each file of src/core with its exports, and each of those with its members or methods.
const NEEDED = {
  GameRunner: { createGameRunner: "", GameRunner: "addTurn executeNextTick" },
  PseudoRandom: { PseudoRandom: "" },
  Schemas: {
    ClientMessageSchema: "options",
    GameRecordSchema: "shape",
    GameStartInfoSchema: "",
    ServerMessageSchema: "",
    WinnerSchema: "",
  },
  "configuration/Config": {
    Config: "boatMaxNumber isUnitDisabled maxTroops msPerTick numSpawnPhaseTurns structureMinDist",
  },
  "execution/AttackExecution": { AttackExecution: "" },
  "execution/TradeShipExecution": { TradeShipExecution: "_staggerCounter" },
  "execution/TransportShipExecution": { TransportShipExecution: "_staggerCounter" },
  "execution/nation/NationMIRVBehavior": { NationMIRVBehavior: "recentMirvTargets" },
  "game/AllianceImpl": { AllianceImpl: "agreedToExtend expiresAt other" },
  "game/AllianceRequestImpl": { AllianceRequestImpl: "recipient requestor" },
  "game/AttackImpl": {
    AttackImpl: "attacker clusteredPositions id retreating sourceTile target troops",
  },
  "game/Game": { GameMapType: "", UnitType: "" },
  "game/GameImpl": {
    GameImpl: `addExecution addUnit addUpdate allPlayers circleSearch config conquerPlayer
      elapsedGameSeconds euclideanDistSquared getWaterComponent getWinner hasOwner height
      inSpawnPhase isSpawnImmunityActive map nations numLandTiles numTilesWithFallout owner
      playerByClientID playerBySmallID players ref setWinner stats terraNullius terrainByte ticks
      tileStateBuffer unitInfo units waterGraphVersion width x y`,
  },
  "game/GameMap": {
    GameMapImpl: `height isLand isShore isValidCoord isWater ref setFallout setOwnerID
      tileStateBuffer width x y`,
  },
  "game/GameUpdates": {
    GameUpdateType: "AllianceExpired AllianceRequestReply BrokeAlliance Hash Win",
  },
  "game/PlayerImpl": {
    PlayerImpl: `allianceInfo allianceWith alliances allies borderTiles canAttackPlayer
      canDeleteUnit canDonateGold canDonateTroops canEmbargoAll canSendAllianceRequest canTarget
      canUpgradeUnit clientID gold hasEmbargoAgainst id incomingAllianceRequests isAlive
      isAlliedWith isFriendly isOnSameTeam isPlayer isTraitor name numTilesOwned
      outgoingAllianceRequests outgoingAttacks smallID spawnTile targets team tiles troops type
      unitCount units unitsConstructed`,
  },
  "game/StatsImpl": { StatsImpl: "attack bombLand stats" },
  "game/TerrainMapLoader": { loadedMaps: "clear" },
  "game/UnitImpl": {
    UnitImpl: `id isActive isInCooldown isMarkedForDeletion isUnderConstruction level owner
      targetTile tile transportShipState troops type warshipState`,
  },
};

// Only later commits have these. One that has a file's first name needs its others too.
const OPTIONAL = {
  Util: { toWireGameStartInfo: "" },
  ZbinWire: { encodeClientMessage: "", decodeServerMessage: "", createGameWireContext: "" },
};

const pathOf = (file) => `src/core/${file}.ts`;
const exists = (file) => existsSync(join(CHECKOUT, pathOf(file)));

/** Fill `engine`. Returns what is wrong with this commit, in sentences, if anything is. */
export async function load() {
  let modules;
  try {
    modules = await bundle(Object.keys({ ...NEEDED, ...OPTIONAL }).filter(exists));
  } catch (error) {
    return `Its code does not load: ${cause(error)}.`;
  }
  const isOffered = ([file, names]) => modules[file]?.[Object.keys(names)[0]];
  const wanted = [...Object.entries(NEEDED), ...Object.entries(OPTIONAL).filter(isOffered)];
  const lacks = wanted.flatMap(([file, names]) => take(modules[file], names, pathOf(file)));
  if (!lacks.length) lacks.push(...lackedMeanings());
  if (lacks.length) return `It lacks ${lacks.join("; ")}.`;
}

function cause(error) {
  if (!error.errors?.length) return error.message.split("\n")[0];
  const [{ text, location }] = error.errors;
  const isPackage = /^Could not resolve "[^.]/.test(text);
  const advice = ". Check that commit out in OPENFRONT_DIR, and run `npm ci --ignore-scripts`";
  return `${location?.file ?? "esbuild"}: ${text}${isPackage ? advice : ""}`;
}

/** Copy a file's names to `engine`. Returns those that it lacks, as no phrase or one. */
function take(module, names, path) {
  if (!module) return [path];
  const lacks = Object.entries(names).flatMap(([name, members]) => {
    const found = (engine[name] = module[name]);
    if (found === undefined) return [name];
    const isLacked = (member) => !(member in found || member in (found.prototype ?? {}));
    return (members.match(/\w+/g) ?? []).filter(isLacked).map((member) => `${name}.${member}`);
  });
  return lacks.length ? [`${lacks.join(", ")} in ${path}`] : [];
}

/** The intents, units and bits that we take for granted. */
function lackedMeanings() {
  const message = engine.ClientMessageSchema.options.find((option) => option.shape.intent);
  const known = message?.shape.intent.options?.map((option) => option.shape.type.value) ?? [];
  const sent = new Set(ORDERS.map((order) => order.intent).filter(Boolean));
  const intents = [...sent].filter((type) => !known.includes(type));
  const units = UNITS.filter((type) => type && !Object.values(engine.UnitType).includes(type));
  const lacks = [
    ...intents.map((type) => `the intent ${type}`),
    ...units.map((type) => `the unit ${type}`),
  ];
  const map = new engine.GameMapImpl(2, 1, new Uint8Array(2), 0);
  map.setOwnerID(0, OWNER);
  map.setFallout(1, true);
  const [owned, burnt] = map.tileStateBuffer();
  if (owned !== OWNER || burnt !== FALLOUT) lacks.push("our layout of a tile's owner and fallout");
  return lacks;
}
