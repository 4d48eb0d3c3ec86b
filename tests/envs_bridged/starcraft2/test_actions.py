import numpy as np
import pytest
from s2clientprotocol.raw_pb2 import ActionRawUnitCommand as Command

from envs_bridged.starcraft2 import actions, tables
from envs_bridged.starcraft2.replays.demonstrations import schedule

AIMS = {1: [None], 2: ["point"], 3: ["unit"], 4: ["point", "unit"], 5: [None, "point"]}


@pytest.mark.parametrize("name", ["KairosJunctionLE", "AncientCisternAIE"])
def test_every_ability_of_the_real_table_comes_back(capture, observed, name):
    data, rng, tried = capture("data", name), np.random.default_rng(0), set()
    observer = observed(name=name)[0]
    observer.game_data = tables.GameData(tables.derive(data), data)
    tags, (height, width) = observer.shown.tags, observer.sizes.grid
    for ability in data.abilities:
        general = data.abilities[ability.remaps_to_ability_id or ability.ability_id]
        if general.link_name in tables.NEAREST or ability.button_name in tables.JOKES:
            continue
        real = ability.available and general.available and general.button_name
        for aim in AIMS[general.target]:
            chosen = rng.choice(tags, rng.integers(1, 66), replace=False).tolist()
            fields = {"unit_tags": chosen, "queue_command": bool(rng.integers(2))}
            if aim == "unit":
                fields["target_unit_tag"] = int(rng.choice(tags))
            elif aim == "point":  # A depot is 2 by 2 and stands on a corner. A barracks is 3 by 3.
                middle = 0.5 * (not general.is_building or general.footprint_radius % 1 > 0)
                x, y = rng.integers([width, height]) + middle
                fields["target_world_space_pos"] = {"x": x, "y": y}
            delay = int(rng.integers(1, 129))
            action = actions.encode(
                observer, Command(ability_id=ability.ability_id, **fields), delay
            )
            if action is None:
                assert not real or tables.SCENERY.search(general.link_name), ability
                continue
            back = Command(**actions.decode(observer, action))
            assert back == Command(ability_id=general.ability_id, **fields)
            assert action[actions.DELAY] + 1 == delay
            tried.add(action[actions.TYPE])
    assert tried == set(range(1, len(observer.game_data.commands)))


def test_the_captured_command_decodes(capture, game_data, observed):
    response, observer = capture("observation", "obs_data1"), observed()[0]
    response.observation.raw_data.map_state.CopyFrom(
        capture("observation").observation.raw_data.map_state
    )
    observer.observe(response.observation)
    (raw,) = [each.action_raw for each in response.actions if each.HasField("action_raw")]
    action, tag = actions.encode(observer, raw.unit_command, 7), 4342153217
    nexus = observer.shown.field("unit_type").tolist().index(59)
    assert game_data.tables["commands"][action[0]].startswith("ChronoBoostEnergyCost@")
    assert action[1:].tolist() == [6, 0, *(np.arange(512) == nexus), 2 + nexus, 0]
    fields = {"ability_id": 3755, "unit_tags": [tag], "target_unit_tag": tag}
    assert actions.decode(observer, action) == fields | {"queue_command": False}


def test_a_large_selection_keeps_its_first_64_in_order_and_all_the_rest(observed):
    observer = observed()[0]
    tags = observer.shown.tags[:100][::-1].tolist()
    action = actions.encode(observer, Command(ability_id=3665, unit_tags=[5, *tags, tags[0]]), 1)
    back = actions.decode(observer, action)["unit_tags"]
    assert action[actions.UNITS].max() == 65
    assert back[:64] == tags[:64] and sorted(back) == sorted(tags)


def test_what_is_not_shown_cannot_be_expressed(observed):
    observer = observed(entities=20)[0]
    own = observer.shown.tags[:1].tolist()
    assert actions.encode(observer, Command(ability_id=3665, unit_tags=own), 1) is not None
    assert actions.encode(observer, Command(ability_id=3665, unit_tags=[5]), 1) is None
    assert (
        actions.encode(observer, Command(ability_id=1, unit_tags=own, target_unit_tag=5), 1) is None
    )
    assert actions.encode(observer, Command(ability_id=1, unit_tags=own), 1) is None
    assert actions.encode(observer, Command(ability_id=10**6, unit_tags=own), 1) is None


def test_what_cannot_be_sent_becomes_the_nearest_command(observed):
    observer = observed()[0]
    own, hall = (
        observer.shown.tags[:1].tolist(),
        observer.shown.field("unit_type").tolist().index(18),
    )

    def nearest(ability, **target):
        action = actions.encode(observer, Command(ability_id=ability, unit_tags=own, **target), 1)
        return action is not None and actions.decode(observer, action)

    assert [nearest(slot)["ability_id"] for slot in (305, 3672, 410)] == [3671, 3671, 3664]
    assert not nearest(6)  # A cheer.
    fungal = nearest(74, target_unit_tag=int(observer.shown.tags[hall]))
    assert fungal["target_world_space_pos"] == {"x": 31.5, "y": 140.5}


def test_a_block_stands_for_its_middle(observed):
    observer = observed(cell=4)[0]
    place, own = {"x": 41.2, "y": 99.9}, observer.shown.tags[:1].tolist()
    move = Command(ability_id=16, unit_tags=own, target_world_space_pos=place)
    action = actions.encode(observer, move, 1)
    assert action[actions.LOCATION] == 24 * 38 + 10
    assert actions.decode(observer, action)["target_world_space_pos"] == {"x": 42.5, "y": 98.5}


def test_decisions_of_a_replay_by_hand():
    turns = schedule([(10, "a"), (40, "b"), (40, "c"), (300, "d")], 0, 500)
    waits = [(0, None), (167, None), (295, None), (426, None), (500, None)]
    assert turns == sorted([*waits, (8, "a"), (38, "b"), (39, "c"), (298, "d")])


@pytest.mark.parametrize("seed", range(20))
def test_decisions_are_within_a_delay_of_each_other_and_lose_no_command(seed):
    rng = np.random.default_rng(seed)
    loops = rng.choice([0, 1, 2, 128, 129, 400], rng.integers(30)).cumsum().tolist()
    end = max(loops, default=0) + 40
    turns = schedule([(loop, k) for k, loop in enumerate(loops)], 0, end)
    gaps = np.diff([turn.loop for turn in turns])
    assert (turns[0].loop, turns[-1].loop) == (0, end) and gaps.min() >= 1 and gaps.max() <= 128
    assert [turn.command for turn in turns if turn.command is not None] == [*range(len(loops))]
