"""Records as demonstrations. The first half needs no engine."""

import json
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from envs_bridged.engine import Engines
from envs_bridged.openfront import tools
from envs_bridged.openfront.env import OpenFrontEngine
from envs_bridged.openfront.replays import demonstrations, intents, records
from envs_bridged.openfront.simulation import (
    LobbySettings,
    Simulation,
    scene_fields,
    seat_clients,
    start_info,
)
from envs_native.openfront import maps
from envs_native.openfront.actions import ActionSpace
from envs_native.openfront.base_env import BOTS
from envs_native.openfront.scene import BLOCK, BUILDS, ORDER, ORDERS, SITES, Scene, SeatOrders
from envs_native.openfront.terrain import coarsen
from rtsjax.base.errors import UserError
from rtsjax.env import Settings, stack_levels
from rtsjax.tools import ImitationTools

ROWS = {"selfself": 1, "bigbigbi": 2, "smallsma": 3, "tinytiny": 4}
WIDTH = 160
GRID = ActionSpace(rivals=2, grid=True)
PLAIN = coarsen(np.full((16, WIDTH), maps.LAND, np.uint8))
DECODE = jax.jit(ActionSpace.decode, static_argnums=0)


def tile(x, y):
    return WIDTH * y + x


@pytest.fixture(scope="module")
def scene():
    """2 x 20 blocks, with sites in columns 1 and 3 of the second row. Two rivals are shown."""
    scene = Scene(
        *(np.zeros(each.shape, each.dtype) for each in scene_fields(1, 5, 2, (4, 40)).values())
    )
    scene.land[...], scene.tiles[1:] = 1000, (100, 50, 200, 10)
    scene.border[0, 2] = 4  # So the neighbour in row 2 comes before the larger row 3.
    scene.troops[1], scene.gold[1] = 1000, 4000
    at_players = sum(1 << ORDER[name] for name, order in ORDERS.items() if order.player)
    scene.may[0, 0] = (2 ** len(ORDERS) - 1 - at_players - (1 << ORDER["spawn"])) | 1 << ORDER[
        "retreat"
    ]
    scene.may[0, 2:] = at_players
    scene.may[0, 3] -= 1 << ORDER["attack"]
    scene.sites[0, 1, [1, 3]] = 2 ** len(SITES) - 2
    scene.builds[0] = np.array(BUILDS) != "MIRV"
    scene.unit_may[0] = sum(1 << ORDER[name] for name, order in ORDERS.items() if order.unit)
    return scene


def worker(orders):
    """The units have the ids 70 and 71. Attack f is on free land, and a and b are on row 3."""
    name, unit = list(ORDERS)[orders.order[0]], 70 + int(orders.unit[0])
    if name == "retreat":
        return [{"attackID": each} for each in {0: "f", 3: "ab"}.get(orders.player[0], "")]
    return [{"unitIds": [unit]} if name == "move_warship" else {"unitId": unit}]


def encode(scene, *sent):
    """The action, the number of moves and the number that it covers."""
    reader = intents.IntentReader(SimpleNamespace(shape=(16, WIDTH), intents=worker), scene, ROWS)
    moves = intents.moves([[each | {"clientID": "me"}] for each in sent], "me")
    action, covered = reader.encode([moves], GRID, PLAIN)
    return action[0].tolist(), len(moves), covered[0]


def intent(kind, **fields):
    return {"type": kind, **fields}


def act(order, player=0, cell=0, unit=0, build=0, share=0):
    return [ORDER[order], player, cell, unit, build, share]


def building(unit, x=12, y=12):
    return intent("build_unit", unit=unit, tile=tile(x, y))


# Pointers: 0 is nobody, 1 the seat, 2 and 3 its rivals, 4 and 5 its units.
EXPRESSIBLE = [
    (intent("attack", targetID=None, troops=420), act("expand", share=3)),
    (intent("attack", targetID=None, troops=1e300), act("expand", share=6)),
    (intent("attack", targetID="bigbigbi", troops=None), act("attack", player=2, share=2)),
    (intent("cancel_attack", attackID="f"), act("retreat")),
    (intent("cancel_attack", attackID="b"), act("retreat", player=3)),
    (building("Defense Post", x=19, y=0), act("build", cell=21, build=1)),
    (building("City", x=20, y=0), act("build", cell=23)),
    (building("Port", x=90), act("build_port", cell=23, build=5)),
    (building("Warship"), act("build_warship", cell=21, build=6)),
    (building("Hydrogen Bomb"), act("launch", cell=21, build=8)),
    (intent("upgrade_structure", unit="City", unitId=71), act("upgrade", unit=5)),
    (intent("delete_unit", unitId=70), act("delete", unit=4)),
    (intent("boat", troops=1, dst=tile(30, 9)), act("boat", cell=23)),
    (intent("cancel_boat", unitID=71), act("recall_boat", unit=5)),
    (intent("move_warship", unitIds=[71], tile=0), act("move_warship", cell=21, unit=5)),
    (intent("allianceRequest", recipient="smallsma"), act("ally", player=3)),
    (intent("allianceReject", requestor="bigbigbi"), act("reject", player=2)),
    (intent("allianceExtension", recipient="bigbigbi"), act("extend", player=2)),
    (intent("breakAlliance", recipient="smallsma"), act("betray", player=3)),
    (intent("targetPlayer", target="smallsma"), act("target", player=3)),
    (intent("donate_gold", recipient="bigbigbi", gold=2000), act("give_gold", 2, share=4)),
    (intent("donate_troops", recipient="bigbigbi", troops=None), act("give_troops", 2, share=3)),
    (intent("embargo", targetID="bigbigbi", action="start"), act("embargo", player=2)),
    (intent("embargo", targetID="bigbigbi", action="stop"), act("lift_embargo", player=2)),
    (intent("embargo_all", action="start"), act("embargo_all")),
    (intent("embargo_all", action="stop"), act("lift_all")),
]


def test_every_kind_of_order_is_read_from_its_intent(scene):
    assert {action[0] for _, action in EXPRESSIBLE} == set(range(2, len(ORDERS)))
    for sent, action in EXPRESSIBLE:
        assert encode(scene, sent) == (action, 1, 1), sent


@pytest.mark.parametrize(
    "sent",
    [
        intent("attack", targetID="smallsma", troops=100),  # No border.
        intent("attack", targetID="tinytiny", troops=100),  # Not shown.
        intent("attack", targetID="selfself", troops=100),
        intent("attack", targetID="nobody00", troops=100),
        intent("attack", targetID=None, troops=0),
        intent("donate_gold", recipient="bigbigbi", gold=None),  # The engine gives none.
        intent("cancel_attack", attackID="z"),
        intent("delete_unit", unitId=72),
        intent("spawn", tile=tile(12, 12)),
        intent("boat", troops=100, dst=-1),
        intent("boat", troops=100, dst=1e300),
        intent("boat", troops=100, dst=0.5),
        building("MIRV"),
        building("Train"),
        building("City", x=92),  # 64.5 tiles from the nearest site.
    ],
)
def test_a_move_without_a_legal_action_is_not_covered(scene, sent):
    assert encode(scene, sent) == (act("wait"), 1, 0)


def test_the_first_move_that_can_be_expressed_stands_for_the_interval(scene):
    chat = intent("emoji", recipient="AllPlayers", emoji=1), intent("toggle_pause", paused=True)
    assert encode(scene, *chat) == (act("wait"), 0, 0)
    sent = building("MIRV"), *chat, building("Factory"), building("City")
    assert encode(scene, *sent) == (act("build", cell=21, build=2), 3, 1)
    ends = [intent("cancel_attack", attackID=each) for each in "afb"]
    assert encode(scene, *ends) == (act("retreat", player=3), 3, 2)
    fleet = intent("move_warship", unitIds=[9, 70, 71], tile=0)
    assert encode(scene, fleet) == (act("move_warship", cell=21, unit=4), 3, 1)


def test_decoding_undoes_encoding(scene):
    given = SeatOrders(*np.int32([[ORDER["boat"]], [0], [28], [12], [0], [0]]), np.float32([0.75]))
    action, legal = intents._encode(GRID, scene, PLAIN, given)
    again = DECODE(GRID, scene, PLAIN, action)
    assert legal[0] and np.array_equal(again, given)


@pytest.mark.parametrize(
    "winner, seated",
    [
        (None, "bd"),
        (["player", "e"], "de"),
        (["team", "a", "c", "e"], "ce"),
        (["nation", "a"], "bd"),
    ],
)
def test_winners_are_seated_and_then_the_busiest(winner, seated):
    info = {"players": [{"clientID": each} for each in "abcde"], "winner": winner}
    turns = [{"intents": [{"clientID": each} for each in "dddbbc"]}]
    assert records.seating({"info": info, "turns": turns}, 2) == list(seated)


def test_a_file_that_is_no_record_is_named(tmp_path):
    (path := tmp_path / "a game.json").write_text("[]")
    assert isinstance(tools, ImitationTools)
    with pytest.raises(UserError, match=r"a game\.json is not an OpenFront GameRecord"):
        next(tools.demonstrate(OpenFrontEngine(), path))


@pytest.fixture(scope="module")
def env(checkout):
    settings = {"maps": ["onion"], "bots": 3, "nations": 1, "minutes": 1, "seats": 2}
    with OpenFrontEngine(engines=Engines(workers=0), tiles=True, **settings) as env:
        yield env


def test_a_game_of_our_own_is_shown_as_it_was_played(env, tmp_path):
    zero, bots = np.zeros(1, np.int32), np.int32([[BOTS.index("random"), BOTS.index("scripted")]])
    settings, step = (
        Settings(stack_levels([env.level(0)]), zero, zero, zero, bots),
        jax.jit(env.step),
    )
    state, view = jax.jit(env.reset)(jax.random.key(0)[None], settings)
    history = []
    while not state.done[0]:
        keys, before = jax.random.key(len(history))[None], (state.scene, view)
        state, view, outcome = step(state, np.zeros((1, 2, 1, 6), np.int32), keys, settings)
        history.append(
            jax.tree.map(lambda x: np.asarray(x)[0], (*before, outcome, env.moves(state)))
        )
    moves = jax.tree.map(lambda *steps: np.stack(steps), *(each[-1] for each in history))
    tools.save_replay(env, path := tmp_path / "game.json", 0, ["Ann", "Bob"], moves)

    kinds, terrain = set(), env.level(0).terrain
    for shown, (scene, view, outcome, moved) in zip(
        tools.demonstrate(env, path), history, strict=True
    ):
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), shown.observation, view
        )
        np.testing.assert_allclose(shown.outcome.reward, outcome.reward, atol=1e-6)
        for name in ("valid", "terminated", "place", "truncated", "done", "built"):
            np.testing.assert_array_equal(getattr(shown.outcome, name), getattr(outcome, name))
        assert not shown.inexpressible.any()
        ours = DECODE(env.actions, scene, terrain, shown.action[:, 0])._asdict()
        for seat in np.flatnonzero(view.acts[:, 0]):
            kinds.add(name := list(ORDERS)[moved["orders"]["order"][seat]])
            kind = ORDERS[name]
            used = True, kind.player, kind.site, kind.site, kind.unit, kind.builds, kind.share
            for field, needed in zip(SeatOrders._fields, used, strict=True):
                pair = np.array([ours[field][seat], moved["orders"][field][seat]])
                if field in ("x", "y"):  # Any tile stands for its block.
                    pair //= BLOCK
                assert not needed or pair[0] == pair[1]
    assert len(kinds) >= 8 and shown.outcome.terminated.any()


def lobby(path, turns, humans=2, count=400, **overrides):
    info = start_info(LobbySettings(bots=3, nations=1, overrides=overrides), 0, [True] * humans)
    return record_of(info, turns, count, path)


def record_of(info, turns, count, path):
    """A record of hand-written turns, in which each intent begins with its seat."""
    clients = [player["clientID"] for player in info["players"]]
    with Simulation(info, []) as game:
        game.play(
            [[i | {"clientID": clients[s]} for s, i in turns.get(n, [])] for n in range(count)]
        )
        path.write_text(json.dumps(game.record()))
    return path


def spawn(x, y):
    return intent("spawn", tile=256 * y + x)


def test_humans_respawn_build_at_any_tick_and_disconnect(env, tmp_path):
    expand = intent("attack", targetID=None, troops=None)
    post = intent("build_unit", unit="Defense Post", tile=256 * 68 + 212)
    turns = {
        20: [(0, spawn(44, 188))],
        90: [(1, spawn(44, 68))],
        250: [(0, spawn(213, 69))],
        304: [(0, post), (1, intent("mark_disconnected", isDisconnected=True))],  # Too poor yet.
        318: [(0, post)],
        330: [(0, expand)],
        335: [(0, expand)],
        350: [(1, intent("mark_disconnected", isDisconnected=False))],
    }
    path = lobby(tmp_path / "game.json", turns, count=382, startingGold=49_000)
    steps = list(tools.demonstrate(env, path))
    assert [each.observation.acts[:, 0].tolist() for each in steps] == [
        [1, 1], [0, 1], [1, 0], [1, 0], [1, 1]
    ]  # fmt: skip
    assert [each.action[0, 0].tolist() for each in steps[:3]] == [
        act("spawn", cell=32 * 8 + 26), act("wait"), act("expand", share=2)
    ]  # fmt: skip
    assert not steps[0].observation.crop[..., 1].any()  # It does not give the answer away.
    assert [each.moves[0] for each in steps] == [2, 2, 2, 0, 0]
    assert [each.inexpressible[0] for each in steps] == [1, 2, 1, 0, 0]
    assert [each.outcome.built[0] for each in steps] == [0, 2, 0, 0, 0]
    assert [bool(each.outcome.truncated & each.outcome.done) for each in steps] == [0, 0, 0, 0, 1]


def test_a_lone_human_spawns_at_leisure_on_a_map_of_its_own(checkout, tmp_path):
    path = lobby(tmp_path / "game.json", {400: [(0, spawn(212, 68))]}, 1, 422)
    env = OpenFrontEngine(grid=True)  # Its default map is padded to 64 x 96 blocks.
    first, second = tools.demonstrate(env, path)
    assert first.action[0, 0].tolist() == act("spawn", cell=96 * 8 + 26)
    assert second.observation.grid.shape[:3] == (1, 64, 96) and second.observation.acts.all()


def test_a_crowded_lobby_keeps_its_winner(env, tmp_path, monkeypatch):
    monkeypatch.setattr(demonstrations, "SEATS", 2)
    turns = {10: [(1, spawn(44, 188))], 20: [(1, spawn(44, 68)), (2, spawn(212, 68))]}
    record = json.loads((path := lobby(tmp_path / "game.json", turns, 4, 322)).read_text())
    record["info"]["winner"] = ["player", "seat0003"]
    path.write_text(json.dumps(record))
    first, second = tools.demonstrate(env, path)
    assert first.moves.tolist() == [2, 0] and first.outcome.terminated.tolist() == [False, True]
    assert first.observation.acts.tolist() == second.observation.seated.tolist() == [[1], [0]]


def test_a_random_spawn_is_nobodys_choice(env, tmp_path):
    path = lobby(tmp_path / "game.json", {9: [(0, spawn(212, 68))]}, count=170, randomSpawn=True)
    first, second = tools.demonstrate(env, path)
    assert not first.observation.acts.any() and second.observation.acts.all()


def test_records_that_teach_nothing_or_do_not_replay_are_named(env, tmp_path):
    spawns = {5: [(0, spawn(212, 68))]}
    record = json.loads(lobby(tmp_path / "hash.json", spawns, count=340).read_text())
    record["turns"][-1]["hash"] += 2**20
    (tmp_path / "hash.json").write_text(json.dumps(record))
    for path, message in [
        (tmp_path / "hash.json", "differs at turn 330"),
        (lobby(tmp_path / "empty.json", {}, 0, 5), "has no human"),
        (lobby(tmp_path / "idle.json", {}, count=5), "has nothing to imitate: no human spawns"),
        (lobby(tmp_path / "short.json", spawns, count=50), "has nothing to imitate: it ends"),
    ]:
        with pytest.raises(UserError, match=f"{path.name} {message}"):
            list(tools.demonstrate(env, path))


def draw(view, random):
    """An action in which each head picks evenly among what it allows."""
    columns = {}
    for head in GRID.heads:
        used, mask = head.allows(view, columns)
        columns[head.name] = used * (mask * random.random((2, *mask.shape[-2:]))).argmax(axis=-2)
    return np.concatenate(list(columns.values()), axis=-1).astype(np.int32)


def test_ids_of_units_and_attacks_are_found_on_the_engine(islands, orders):
    """Every allowed order, there and back, in a game that is rich enough to have them all."""
    overrides = {"startingGold": 50_000_000, "disabledUnits": ["MIRV", "Hydrogen Bomb"]}
    info = start_info(LobbySettings(bots=0, overrides=overrides), 0, [True] * 2)
    random, kinds = np.random.default_rng(0), set()
    with Simulation(info, clients := seat_clients([True] * 2)) as game:
        game.place()
        scene = game.spawn(orders(("spawn", {"x": 100, "y": 44}), ("spawn", {"x": 140, "y": 44})))
        rows = {player.id: player.row for player in game.players()}
        look, terrain = jax.jit(OpenFrontEngine(rivals=2, grid=True).view), coarsen(game.terrain())
        for _ in range(250):
            given = DECODE(GRID, scene, terrain, draw(jax.device_get(look(scene, terrain)), random))
            given = given._replace(share=np.float32([0.1, 0.1]))
            moves = [intents.moves([sent := game.intents(given)], client) for client in clients]
            reader = intents.IntentReader(game, scene, rows)
            action, covered = reader.encode(moves, GRID, terrain)
            assert covered.tolist() == list(map(len, moves))
            assert game.intents(DECODE(GRID, scene, terrain, action)) == sent
            kinds |= {intents.kind_of(move) for move in sent}
            scene = game.step(given, 10)
    assert kinds >= {"retreat", "upgrade", "delete", "recall_boat", "move_warship", "launch"}


def test_without_a_grid_a_boat_is_cloned_as_one_at_the_player_of_its_shore(islands, tmp_path):
    """Seat 0 is on the west island. Seat 1 holds a piece of the east one's coast."""

    def at(x, y):
        return 192 * y + x

    turns = {
        1: [(0, intent("spawn", tile=at(104, 48))), (1, intent("spawn", tile=at(134, 48)))],
        362: [(0, intent("boat", troops=6000, dst=at(132, 48)))],
        382: [(0, intent("boat", troops=6000, dst=at(132, 16)))],
    }
    info = start_info(LobbySettings(bots=0), 0, [True] * 2)
    path = record_of(info, turns, 402, tmp_path / "game.json")
    env = OpenFrontEngine(maps=["onion"], rivals=2)
    *_, at_player, at_free_land = tools.demonstrate(env, path)
    # The heads are the order and the player. Pointer 2 is the seat's first rival, and 0 nobody.
    assert at_player.action[0, 0, :2].tolist() == [ORDER["boat"], 2]
    assert at_free_land.action[0, 0, :2].tolist() == [ORDER["boat"], 0]
    assert not at_player.inexpressible.any() and not at_free_land.inexpressible.any()
