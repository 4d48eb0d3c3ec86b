"""For `hosted` tests: a game of two seats that they set up, play and inspect."""

import numpy as np

from benchmarks.openra import world
from envs_bridged.openra import catalogue, layout
from envs_bridged.openra.game import GameSetup, OpenRAGame
from envs_bridged.openra.layout import BufferSizes, Entity, RawObservation, Scalar, Verb


class Scene:
    """England against Russia. Cells are the engine's, and the observation is the first seat's."""

    def __init__(self, entities=64, cell=1, bots=("", ""), seed=1, area="singles", **options):
        self.rules = rules = catalogue.load("ra")
        area = rules.maps[rules.map(area)]
        grid = -(-area.height // cell), -(-area.width // cell)
        self.sizes = BufferSizes(entities, len(rules.kinds), len(rules.queues), *grid, cell)
        setup = GameSetup(area, seed, bots, ["england", "russia"], {"crates": "False"} | options)
        self.game = OpenRAGame.local("ra", setup, self.sizes)
        self.world = self.game.match.World
        self.player, self.rival = (seat.Player for seat in self.game.seats)
        self.home, self.bounds = self.player.HomeLocation, self.world.Map.Bounds
        self.wait(1)

    def wait(self, ticks):
        self.game.advance(ticks)
        self.raw = self.game.observe(0)
        return self.raw

    def copy(self):
        return RawObservation(*map(np.copy, self.raw))

    def add(self, name, near=None, seat=0):
        """It returns when a building has finished going up."""
        actor = world.add(self.game, seat, name, near)
        assert actor is not None, f"There is no room for {name}."
        self.wait(60 if self.rules.table["building"][self.rules.kind(name)] else 2)
        return actor

    def out(self, cells):
        """So far from home, towards the rival's."""
        way = np.sign(self.rival.HomeLocation.X - self.home.X)
        return next(world.sites(self.game, "1tnk", at(self.home.X + way * cells, self.home.Y)))

    def raid(self):
        """Each side's soldiers turn up by the other's base."""
        for seat, other in enumerate((self.rival, self.player)):
            for name in ("jeep", "e1", "e3"):
                world.add(self.game, seat, name, other.HomeLocation)

    def own(self, name, seat=0):
        return [actor for actor in world.actors(self.game, seat) if actor.Info.Name == name]

    def entity(self, actor):
        """Its row of the observation, or None."""
        found = np.flatnonzero(self.raw.entities[:, Entity.id] == actor.ActorID)
        return int(found[0]) if found.size else None

    def block(self, cell):
        row, column = cell.Y - self.bounds.Top, cell.X - self.bounds.Left
        return row // self.sizes.cell * self.sizes.columns + column // self.sizes.cell

    def cell(self, block):
        row, column = divmod(int(block), self.sizes.columns)
        return at(self.bounds.Left + column, self.bounds.Top + row)

    def order(self, verb, *units, item=None, target=None, cell=None):
        """It must be within the masks, and be counted as obeyed."""
        parts = {
            "units": [*map(self.entity, units)] or None,
            "item": item and self.rules.kind(item),
            "target": None if target is None else self.entity(target),
            "cell": None if cell is None else self.block(cell),
        }
        action = self.raw.action(verb, **{k: v for k, v in parts.items() if v is not None})
        assert legal(self.raw, action), f"The masks forbid {verb.name}."
        before = self.raw.scalars[Scalar.obeyed]
        self.game.act(0, action)
        assert self.wait(6).scalars[Scalar.obeyed] == before + 1, f"{verb.name} was not obeyed."

    def ready(self, item):
        self.order(Verb.produce, item=item)
        for _ in range(100):
            if self.wait(24).allowed("item", Verb.place)[self.rules.kind(item)]:
                return
        raise AssertionError(f"{item} cannot be placed.")


def at(x, y):
    return world.net("CPos")(int(x), int(y))


def health(actor):
    return 0 if actor.IsDead else world.trait(actor, "IHealth").HP


def hurt(actor, points):
    world.trait(actor, "IHealth").InflictDamage(actor, actor, world.net("Damage")(points), True)


def legal(raw, action):
    verb, units = Verb(action[0]), np.flatnonzero(action[1 : layout.ITEM])
    picks = dict(zip(layout.ROWS, (units, *action[layout.ITEM :, None]), strict=True))
    used = [head for head, rows in layout.ROWS.items() if verb.name in rows]
    return raw.order[verb] and all(
        picks[head].size and raw.allowed(head, verb)[picks[head]].all() for head in used
    )
