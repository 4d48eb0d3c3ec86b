// What every player has and has ever built, for comparing whole games with the native rules.

import { UNITS } from "./contract.mjs";
import { kindOf } from "./session.mjs";

export function census({ game }) {
  return game.allPlayers().map((player) => ({
    kind: kindOf(player),
    tiles: player.numTilesOwned(),
    troops: player.troops(),
    gold: Number(player.gold()),
    allies: player.alliances().length,
    built: UNITS.map((type) => player.unitsConstructed(type)),
  }));
}
