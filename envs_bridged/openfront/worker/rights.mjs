// What a living seat may do once the spawn phase is over, as bits of ORDERS.

import { BOMBS, BOT, MAY, STRUCTURES, TIE } from "./contract.mjs";
import { kindOf } from "./session.mjs";

// These are decided by their sites, units and builds.
const ALWAYS = ["wait", "build", "upgrade", "delete", "recall_boat", "build_port", "build_warship"]
  .concat("move_warship", "launch")
  .reduce((bits, name) => bits | MAY[name], 0);

export function mayAlone(game, player, bordersFreeLand) {
  let bits = ALWAYS;
  if (player.troops() > 0) {
    if (bordersFreeLand) bits |= MAY.expand;
    if (player.unitCount("Transport") < game.config().boatMaxNumber()) bits |= MAY.boat;
  }
  if (player.canEmbargoAll()) {
    for (const other of game.players()) {
      if (other === player || kindOf(other) === BOT || player.isOnSameTeam(other)) continue;
      bits |= player.hasEmbargoAgainst(other) ? MAY.lift_all : MAY.embargo_all;
    }
  }
  return bits;
}

/** Bits of TIES. Requests and targets are left to the caller, who has them as lists. */
export function tiesWith(player, other) {
  let bits = player.isFriendly(other) ? TIE.allied : 0;
  if (player.allianceWith(other)?.agreedToExtend(other)) bits |= TIE.wants_extension;
  if (player.hasEmbargoAgainst(other)) bits |= TIE.embargoed;
  if (other.hasEmbargoAgainst(player)) bits |= TIE.embargoes;
  return bits;
}

export function mayAt(game, player, other, ties, borders) {
  let bits = ties & TIE.embargoed ? MAY.lift_embargo : MAY.embargo;
  if (borders && player.troops() > 0 && player.canAttackPlayer(other)) bits |= MAY.attack;
  if (player.canSendAllianceRequest(other)) bits |= MAY.ally;
  if (player.canTarget(other)) bits |= MAY.target;
  if (player.isAlliedWith(other)) {
    bits |= MAY.betray | (player.allianceInfo(other).canExtend ? MAY.extend : 0);
  }
  if (ties & TIE.allied) {
    if (player.canDonateGold(other) && player.gold() > 0n) bits |= MAY.give_gold;
    const room = game.config().maxTroops(other) - other.troops();
    if (player.canDonateTroops(other) && player.troops() > 0 && room >= 1) bits |= MAY.give_troops;
  } else if (ties & TIE.asks) bits |= MAY.reject;
  return bits;
}

export function mayWith(game, player, unit) {
  if (unit.owner() !== player || !unit.isActive()) return 0;
  if (unit.type() === "Warship") return MAY.move_warship;
  if (unit.type() === "Transport") {
    return unit.transportShipState().isRetreating ? 0 : MAY.recall_boat;
  }
  if (!STRUCTURES.includes(unit.type())) return 0;
  const deletable =
    player.canDeleteUnit() && !unit.isMarkedForDeletion() && game.owner(unit.tile()) === player;
  return (player.canUpgradeUnit(unit) ? MAY.upgrade : 0) | (deletable ? MAY.delete : 0);
}

export function mayBuild(game, player, type, price) {
  if (player.gold() < price || game.config().isUnitDisabled(type)) return false;
  const ready = (unit) => !unit.isUnderConstruction() && !unit.isInCooldown();
  if (BOMBS.includes(type)) {
    return !game.isSpawnImmunityActive() && player.units("Missile Silo").some(ready);
  }
  return type !== "Warship" || player.units("Port").some((port) => !port.isUnderConstruction());
}
