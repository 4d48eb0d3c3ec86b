"""What counts towards a goal, and where and when it applies. Games and replays share this."""

import math
import re
from collections import Counter
from typing import Any

import numpy as np

# No workers, supply, summoned things or second forms: they say little about a strategy.
UNITS = """
CommandCenter OrbitalCommand PlanetaryFortress Refinery Barracks EngineeringBay MissileTurret Bunker
SensorTower GhostAcademy Factory Starport Armory FusionCore BarracksTechLab BarracksReactor
FactoryTechLab FactoryReactor StarportTechLab StarportReactor Marine Marauder Reaper Ghost Hellion
HellionTank WidowMine Cyclone SiegeTank Thor VikingFighter Medivac Liberator Raven Banshee
Battlecruiser
Hatchery Lair Hive Extractor SpawningPool EvolutionChamber RoachWarren BanelingNest SpineCrawler
SporeCrawler HydraliskDen LurkerDenMP InfestationPit Spire GreaterSpire NydusNetwork NydusCanal
UltraliskCavern Queen Zergling Baneling Roach Ravager Overseer OverlordTransport Hydralisk LurkerMP
Infestor SwarmHostMP Mutalisk Corruptor BroodLord Viper Ultralisk
Nexus Assimilator Gateway Forge CyberneticsCore PhotonCannon ShieldBattery TwilightCouncil Stargate
RoboticsFacility RoboticsBay TemplarArchive DarkShrine FleetBeacon Zealot Stalker Sentry Adept
HighTemplar DarkTemplar Archon Observer WarpPrism Immortal Colossus Disruptor Phoenix Oracle VoidRay
Tempest Carrier Mothership
""".split()  # noqa: SIM905
# They answer the opponent, so a goal's set leaves a player free to build them.
RESPONSIVE = (
    *("Bunker", "MissileTurret", "SpineCrawler", "SporeCrawler", "Overseer"),
    *("PhotonCannon", "ShieldBattery"),
)
HALLS = ("CommandCenter", "Hatchery", "Nexus")  # In the order of the races.
LETTERS = "?TZP"  # By the protocol's number of a race. The first is for one that is not known.
ZERGLINGS = 8  # No more are counted, or they would fill a build order.
ANYWHERE = "*"
COSMETIC = re.compile(r"Spray|Reward|GameHeart|Skin|GhostAlternate")  # Among the upgrades.


class BuildTracker:
    """One player's builds. A building counts when it is begun, anything else when it is there."""

    def __init__(self, home: Any, opponent: Any) -> None:
        """Places are taken from `home` and towards `opponent`, so a goal fits either start."""
        self.builds: list[tuple[str, np.ndarray, int]] = []  # Name, place and loop.
        self._home = np.floor(home)
        self._opponent = np.floor(opponent)
        self._way = way(home, opponent)
        self._known: set[tuple[Any, str]] = set()
        self._counts = Counter[str]()

    def note(self, loop: int, name: str, tag: Any = None, place: Any = None) -> None:
        """A unit by its tag, as often as it is seen, or an upgrade. The first loop's are given."""
        if (tag, name) in self._known:
            return
        self._known.add((tag, name))
        self._counts[name] += 1
        spare = name == "Zergling" and self._counts[name] > ZERGLINGS
        defensive = name == "SpineCrawler" and self._at_home(place)
        if loop and not (spare or defensive):
            offset = np.zeros(2) if place is None else (np.floor(place) - self._home) * self._way
            self.builds.append((name, offset + 0.0, loop))  # Never -0.0.

    def _at_home(self, place: Any) -> bool:
        cell = np.floor(place)
        return math.dist(cell, self._home) < math.dist(cell, self._opponent)


def way(home: Any, opponent: Any) -> np.ndarray:
    """The signs of x and y that point towards the opponent."""
    return np.where(np.greater_equal(opponent, home), 1, -1)


def situation(area: str, race: int, opponent: int) -> str:
    """Such as kairosjunction/ZvT."""
    return f"{area}/{LETTERS[race]}v{LETTERS[opponent]}"


def map_key(name: str) -> str:
    """The same for a map's title, `[ESL] Kairos Junction LE`, and its file's name."""
    return re.sub(r"[\W_]", "", re.sub(r"\[.*?\]|^\(\d\)|(LE|AIE|TE)$", "", name.strip())).lower()
