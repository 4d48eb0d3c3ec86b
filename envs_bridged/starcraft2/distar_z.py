"""DI-star's Z files, read as goals.

A file is {map: {match-up: {start: [z, ...]}}}. A z is [order, set, places, last loop], and may end
with a type. Builds are numbers, from 1. A place, like a start, is x + 160 * row, where rows go
from the top of the playable area. Of a key that repeats, the last counts, and its own files
rely on that.
"""

import logging
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from rtsjax.base.errors import UserError
from rtsjax.env import Spec
from rtsjax.goals import strategies
from rtsjax.goals.strategies import Goal

from . import builds
from .session import LOOPS_A_SECOND, MAX_LOOPS, RACES

# What each number of an order makes, by the game's names. A dash is for what goals do not count,
# and for an add-on, whose building is not told. An upgrade with levels stands for its first.
ORDER = """
Armory Assimilator BanelingNest Barracks Bunker CommandCenter CyberneticsCore DarkShrine
EngineeringBay EvolutionChamber Extractor Factory FleetBeacon Forge FusionCore Gateway GhostAcademy
Hatchery HydraliskDen InfestationPit - - LurkerDenMP MissileTurret Nexus - NydusNetwork NydusCanal
PhotonCannon - - Refinery RoachWarren RoboticsBay RoboticsFacility SensorTower ShieldBattery
SpawningPool SpineCrawler Spire SporeCrawler Stargate Starport - - - TemplarArchive TwilightCouncil
UltraliskCavern
Archon BroodLord GreaterSpire Hive Lair LurkerDenMP LurkerMP Mothership OrbitalCommand
OverlordTransport Overseer PlanetaryFortress Ravager
DiggingClaws AdeptPiercingAttack LiberatorAGRangeUpgrade AnabolicSynthesis BansheeCloak BansheeSpeed
BattlecruiserEnableSpecializations BlinkTech Burrow CentrificalHooks Charge ChitinousPlating
ShieldWall PunisherGrenades CycloneLockOnDamageUpgrade CycloneRapidFireLaunchers DrillClaws
EnhancedShockwaves ExtendedThermalLance GlialReconstitution ObserverGraviticBooster GraviticDrive
EvolveGroovedSpines MedivacIncreaseSpeedBoost HiSecAutoTracking HighCapacityBarrels
CarrierLaunchSpeedUpgrade EvolveMuscularAugments NeosteelFrame NeuralParasite InfestorEnergyUpgrade
PersonalCloaking PhoenixRangeUpgrade overlordspeed ProtossAirArmorsLevel1 ProtossAirWeaponsLevel1
ProtossGroundArmorsLevel1 ProtossGroundWeaponsLevel1 ProtossShieldsLevel1 PsiStormTech
RavenCorvidReactor RavenRecalibratedExplosives DarkTemplarBlinkUpgrade SmartServos Stimpack
TerranInfantryArmorsLevel1 TerranInfantryWeaponsLevel1 TerranShipWeaponsLevel1 TerranBuildingArmor
TerranVehicleAndShipArmorsLevel1 TerranVehicleWeaponsLevel1 TunnelingClaws WarpGateResearch
ZergFlyerArmorsLevel1 ZergFlyerWeaponsLevel1 ZergGroundArmorsLevel1 zerglingattackspeed
zerglingmovementspeed ZergMeleeWeaponsLevel1 ZergMissileWeaponsLevel1
Adept Baneling Banshee Battlecruiser Carrier Colossus Corruptor Cyclone DarkTemplar Disruptor Ghost
HellionTank Hellion HighTemplar Hydralisk Immortal Infestor Liberator Marauder Marine Medivac -
Mothership Mutalisk Observer Oracle Phoenix Queen Raven Reaper Roach Sentry SiegeTank Stalker
SwarmHostMP Tempest Thor Ultralisk VikingFighter Viper VoidRay Adept DarkTemplar HighTemplar
WarpPrism Sentry Stalker Zealot WidowMine Zealot Zergling
""".split()  # noqa: SIM905
SET = [name for name in ORDER if name not in builds.RESPONSIVE]  # The numbers of a set.
UNCOUNTED = "-"
WIDTH, HEIGHT = 160, 256  # The second is the most that a map can have.
NO_ORDER, NO_SET = 1, 2  # The bits of a type.
RANDOM = "random"
# The two races, by a match-up's name. One race alone is a mirror.
MATCH_UPS = {
    own if own == other else own + other: (own, other)
    for own, other in product((*RACES, RANDOM), repeat=2)
}
PATTERNS = dict(zip((*RACES, RANDOM), (*builds.LETTERS[1:], "[?]"), strict=True))


def read_goals(path: Path, data: Any, spec: Spec) -> dict[str, Goal] | None:
    """None if the parsed `data` is not meant as a Z file."""
    maps = data.values() if isinstance(data, dict) and "format_version" not in data else ()
    if not any(isinstance(each, dict) and each.keys() & MATCH_UPS for each in maps):
        return None
    goals = {}
    lacking: set[str] = set()
    try:
        for title in data:
            for name, entry in _entries(title, _named(data[title], repr(title))):
                lacking |= {*entry["order"], *entry["built"]} - {UNCOUNTED, *spec.builds}
                goals[name] = _goal(entry, spec)
    except UserError as error:
        raise UserError(f"{path} is a malformed Z file. {error}") from None
    if not goals:
        raise UserError(f"{path} holds no z for an agent of a fixed race.")
    if lacking:
        note = "The goals of %s leave out %s, which this env lacks."
        logging.getLogger("rtsjax").warning(note, path, ", ".join(sorted(lacking)))
    return goals


def _entries(title: str, match_ups: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of one map, each named by its place in the file. An agent never plays as random."""
    for match_up, by_start in match_ups.items():
        if match_up not in MATCH_UPS:
            raise UserError(f"{title}/{match_up} is no match-up, such as zerg or zergterran.")
        for start, listed in _named(by_start, f"{title}/{match_up}").items():
            if not (start.isdecimal() and len(start) < 6 and isinstance(listed, list)):
                raise UserError(f"{title}/{match_up}/{start} must be a start's number and a list.")
    starts = {int(start) for by_start in match_ups.values() for start in by_start}
    for match_up, by_start in match_ups.items():
        own, other = MATCH_UPS[match_up]
        situation = f"{builds.map_key(title)}/{PATTERNS[own]}v{PATTERNS[other]}"
        for start, listed in by_start.items() if own != RANDOM else ():
            for number, z in enumerate(listed):
                name = f"{title}/{match_up}/{start}/{number}"
                yield name, _entry(name, z, int(start), starts) | {"situation": situation}


def _entry(name: str, z: Any, start: int, starts: set[int]) -> dict[str, Any]:
    if not (isinstance(z, list) and len(z) in (4, 5)):
        raise UserError(f"{name} must be [order, set, places, loop], and may end with a type.")
    order = _numbers(z[0], len(ORDER), f"The order of {name}")
    built = _numbers(z[1], len(SET), f"The set of {name}")
    places = _numbers(z[2], WIDTH * HEIGHT, f"The places of {name}")
    (loop,) = _numbers(z[3:4], MAX_LOOPS, f"The loop of {name}")
    (kind,) = _numbers(z[4:] or [0], NO_ORDER | NO_SET, f"The type of {name}")
    if not len(places) == len(order) <= strategies.LENGTH:
        raise UserError(f"{name} must have up to {strategies.LENGTH} builds, and a place for each.")
    kept = [] if kind & NO_ORDER else [k for k, number in enumerate(order) if number]
    return {
        "order": [ORDER[order[k] - 1] for k in kept],
        "places": [_offset(places[k], start, starts - {start}) for k in kept],
        "built": [] if kind & NO_SET else [SET[number - 1] for number in built if number],
        "steps": max(loop / LOOPS_A_SECOND, 1),
    }


def _offset(place: int, start: int, others: set[int]) -> list[float] | None:
    """As `BuildTracker` has it. That needs the opponent's start, so a file must list just two."""
    if not place or len(others) != 1:
        return None
    site, home, away = (np.array([p % WIDTH, -(p // WIDTH)]) for p in (place, start, *others))
    site[1] += 1  # A start's y is rounded after it is turned into a row, and a site's before.
    return ((site - home) * builds.way(home, away)).tolist()


def _goal(entry: dict[str, Any], spec: Spec) -> Goal:
    """With the builds that the env has. A part that is left empty is not rewarded."""
    order, places = [], []
    for name, place in zip(entry["order"], entry["places"], strict=True):
        repeated = name in order and name not in builds.UNITS  # An upgrade comes only once.
        if name in spec.builds and not repeated:
            order.append(name)
            places.append(place)
    built = [name for name in entry["built"] if name in spec.builds]
    goal = strategies.parse(spec, entry | {"order": order, "places": places, "built": built})
    told = np.isin(spec.builds, SET if built else [])  # Of any other, the file says nothing.
    return goal._replace(ordered=np.bool_(order != []), counted=told)


def _named(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UserError(f"{what} must be a JSON object, not {value!r:.60}.")
    return value


def _numbers(values: Any, highest: int, what: str) -> list[int]:
    def allowed(value: Any) -> bool:
        return type(value) in (int, float) and 0 <= value <= highest and not value % 1

    if not (isinstance(values, list) and all(map(allowed, values))):
        raise UserError(f"{what} may hold only whole numbers to {highest}, not {values!r:.80}.")
    return [*map(int, values)]
