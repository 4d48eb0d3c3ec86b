import dataclasses
import gc
import json
import re
import subprocess
import sys
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import parallel_api_test, parallel_seed_test
from toy import Toy, ToyEngine

import rtsjax
from envs_bridged.engine import Engines
from rtsjax import UserError
from rtsjax.adapters import gymnasium_env, pettingzoo_env
from rtsjax.base.errors import EngineError
from rtsjax.env import observation_shapes
from rtsjax.exporting.formats import write_orbax
from rtsjax.nets.actor import Actor
from rtsjax.nets.config import Model
from rtsjax.policy import Policy

CHECKOUT = Path(__file__).parents[2]
PASS = [0, 0]


@dataclass
class Echo(Toy):
    """Shows each player the action that reached the game for the other, and forbids options."""

    def _observe(self, state):
        masks = {"target": [False, False, True, True], "style": [True, True]}
        lead = (len(state.turn), 2, 1, 1)
        masks = {name: jnp.tile(jnp.array(rows)[:, None], lead) for name, rows in masks.items()}
        return super()._observe(state)._replace(masks=masks)

    def step(self, state, action, keys, settings):
        state, view, outcome = super().step(state, action, keys, settings)
        return state, view._replace(seats=jnp.float32(action[:, ::-1])), outcome


class Shared(Toy):
    """One view with a slot for each seat. The rewards are the action of the player's slot."""

    spec = replace(Toy.spec, views=1, rewards=("target", "style"))

    def _observe(self, state):
        view = super()._observe(state)
        one = jax.tree.map(lambda leaf: leaf[:, :1], view)
        return one._replace(
            owner=one.owner.at[..., :2].set(jnp.array([1, 0])),
            seats=view.seats.swapaxes(1, 2),
            seated=view.seated.swapaxes(1, 2),
            acts=one.acts.repeat(2, axis=2),
            candidates=one.candidates.repeat(2, axis=3),
            pairs=one.pairs.repeat(2, axis=3),
        )

    def step(self, state, action, keys, settings):
        state, view, outcome = super().step(state, action, keys, settings)
        return state, view, outcome._replace(reward=jnp.float32(action[:, 0, ::-1]))


@dataclass
class Cut(Toy):
    """Player 1 is out after the first turn, and the game is cut off after the second."""

    fault: bool = False

    def step(self, state, action, keys, settings):
        state, view, outcome = super().step(state, action, keys, settings)
        first, cut = state.turn == 1, state.turn == 2
        outcome = outcome._replace(
            reward=jnp.ones_like(outcome.reward),
            valid=jnp.stack([first | (not self.fault), first], axis=1),
            terminated=jnp.stack([first & False, first], axis=1),
            truncated=cut,
            done=cut,
        )
        return state, view, outcome


def marked(observation):
    return [1 + observation["pairs"][:, 0, 0].argmax(), 0]


def random_policy(env, core="none"):
    config = {"env": {"name": env.spec.game}, "model": dataclasses.asdict(Model(core=core))}
    blank = Policy("random", None, env.spec, config)
    return replace(blank, stored=blank.network.initial_params(0, observation_shapes(env)))


def pass_both_checkers(game, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        check_env(gymnasium_env(game, **options), skip_render_check=True)
        parallel_api_test(pettingzoo_env(game, **options))
        parallel_seed_test(lambda: pettingzoo_env(game, **options))


def test_the_toy_passes_the_libraries_checkers_by_name(monkeypatch):
    monkeypatch.setenv("RTSJAX_CONFIGS", str(CHECKOUT / "tests" / "toy"))
    pass_both_checkers("toy")


@pytest.mark.parametrize("seat", [0, 1])
def test_pointing_at_the_mark_beats_the_idle_bot(seat):
    env = gymnasium_env(Toy(), seat=seat)
    observation, _ = env.reset(seed=1)
    for turn in range(1, 6):
        observation, reward, terminated, truncated, info = env.step(marked(observation))
        assert (reward, terminated, truncated) == (pytest.approx(0.2), turn == 5, False)
        assert info.get("place") == (1 if turn == 5 else None)
    np.testing.assert_array_equal(observation["seats"], [[1, 1]])
    with pytest.raises(UserError, match=r"Call reset\(\)"):
        env.step(PASS)
    assert env.reset()[0]["first"]


def test_each_agent_gets_its_own_view():
    env = pettingzoo_env(Toy())
    seen, _ = env.reset(seed=0)
    for _ in range(5):
        seen, rewards, *_, infos = env.step(
            {"player_0": PASS, "player_1": marked(seen["player_1"])}
        )
        assert rewards == {"player_0": 0, "player_1": pytest.approx(0.2)}
    assert [seen[agent]["seats"][0, 1] for agent in env.possible_agents] == [-1, 1]
    assert [infos[agent]["place"] for agent in env.possible_agents] == [2, 1]
    assert all(array.flags.writeable for array in seen["player_0"].values())
    assert env.agents == []
    with pytest.raises(UserError, match=r"Call reset\(\)"):
        env.step({})


def test_in_a_shared_view_an_agent_moves_only_its_own_slots():
    env = pettingzoo_env(Shared())
    seen, infos = env.reset(seed=0)
    assert seen["player_0"]["acts"].tolist() == [False, True]
    assert seen["player_1"]["seat"].tolist() == [False, True]
    masks = [mask.tolist() for mask in infos["player_0"]["action_mask"]]
    assert masks == [[1, 0, 0, 0], [1, 0], [1, 1, 1, 1], [1, 1]]
    _, rewards, *_, infos = env.step({"player_0": [3, 1, 1, 1], "player_1": [0, 1, 2, 0]})
    assert infos["player_0"]["rewards"] == {"target": 4, "style": 1}  # Candidate 0 is entity 3.
    assert rewards == {"player_0": 5, "player_1": 0}  # With no target, the style is not used.


def test_a_forbidden_option_becomes_the_first_allowed_one():
    env = pettingzoo_env(Echo())
    seen, infos = env.reset(seed=0)
    assert infos["player_0"]["action_mask"][0].tolist() == [0, 0, 1, 1]
    assert seen["player_0"]["masks/target"][:, 0].tolist() == [False, False, True, True]
    seen, *_ = env.step({"player_0": [1, 1], "player_1": [3, 0]})
    assert seen["player_1"]["seats"].tolist() == [[2, 1]]  # Option 2 is entity 1.
    assert seen["player_0"]["seats"].tolist() == [[3, 0]]


def test_a_seed_fixes_the_games_that_follow_it():
    env = pettingzoo_env(Toy())

    def marks(seed):
        env.reset(seed=seed)
        return [env.step(dict.fromkeys(env.agents, PASS))[0] for _ in range(5)]

    first, second, again, second_again, other = map(marks, [3, None, 3, None, 4])
    assert data_equivalence([first, second], [again, second_again])
    assert not data_equivalence(first, second) and not data_equivalence(first, other)


@pytest.mark.parametrize("fault", [False, True])
def test_an_eliminated_agent_leaves_and_a_cut_truncates_the_rest(fault):
    env = pettingzoo_env(Cut(fault=fault))
    env.reset(seed=0)
    both = dict.fromkeys(env.agents, PASS)
    _, rewards, terminated, truncated, _ = env.step(both)
    assert (rewards["player_1"], env.agents) == (1, ["player_0"])
    assert terminated == {"player_0": False, "player_1": True} and not any(truncated.values())
    _, rewards, terminated, truncated, infos = env.step(both)
    assert (terminated, truncated, env.agents) == ({"player_0": False}, {"player_0": True}, [])
    assert (rewards, infos["player_0"]["fault"]) == ({"player_0": 0 if fault else 1}, fault)


def test_an_eliminated_seat_ends_its_episode_while_the_game_goes_on():
    env = gymnasium_env(Cut(), seat=1)
    env.reset(seed=0)
    assert env.step(PASS)[2:4] == (True, False)
    with pytest.raises(UserError, match="is over"):
        env.step(PASS)


def test_the_engine_is_checked_and_closed():
    def give_up():
        raise EngineError("It keeps crashing.")

    game, closed = Cut(fault=True), []
    env = gymnasium_env(game)
    env.reset(seed=0)
    game.check, game.close = give_up, lambda: closed.append(True)
    env.step(PASS)
    with pytest.raises(EngineError):
        env.step(PASS)
    env.close()
    assert closed
    with pytest.raises(EngineError):
        pettingzoo_env(game)


def test_a_saved_policy_plays_the_other_seat(tmp_path):
    write_orbax(tmp_path / "policy", random_policy(Echo()))
    env = gymnasium_env(Echo(turns=30), opponents=tmp_path / "policy", seat=1)
    env.reset(seed=0)
    assert {env.step(PASS)[0]["seats"][0, 0] for _ in range(30)} == {2, 3}


def test_a_recurrent_opponent_remembers_one_game(monkeypatch):
    peek, given, returned = Actor.peek, [], []

    def spy(self, view, keys):
        given.append(self.memory)
        output = peek(self, view, keys)
        returned.append(output.memory)
        return output

    monkeypatch.setattr(Actor, "peek", spy)
    env = gymnasium_env(Toy(), opponents=[random_policy(Toy(), "lstm")])
    for _ in range(2):
        env.reset(seed=0)
        env.step(PASS)
        env.step(PASS)
    assert given[1] is returned[0] and given[1].any()
    assert given[0] is None and given[2] is None


def test_a_policy_for_another_game_is_refused_before_it_is_read(tmp_path):
    policy = random_policy(Toy())
    write_orbax(tmp_path / "go", replace(policy, spec=replace(Toy.spec, game="go")))
    with pytest.raises(UserError, match="a policy for go"):
        gymnasium_env(Toy(), opponents=tmp_path / "go")


def length_of_a_game(env):
    env.reset(seed=0)
    return next(turn for turn in range(1, 99) if env.step(PASS)[2])


def test_only_the_first_adapter_of_a_game_compiles(tmp_path, compiled):
    write_orbax(path := tmp_path / "policy", random_policy(Toy(), "lstm"))
    compiled.clear()
    assert length_of_a_game(gymnasium_env(Toy(turns=7), opponents=path)) == 7
    assert compiled
    compiled.clear()
    gc.collect()
    for opponent in (path, rtsjax.load(path), "idle"):
        assert length_of_a_game(gymnasium_env(Toy(turns=7), opponents=opponent, seat=1)) == 7
    env = pettingzoo_env(Toy(turns=7))
    env.reset(seed=0)
    env.step(dict.fromkeys(env.agents, PASS))
    assert not compiled


def test_each_adapter_plays_by_the_settings_that_it_was_given():
    game = Toy(turns=2)
    short = gymnasium_env(game)
    game.turns = 3
    envs = gymnasium_env(game), short, gymnasium_env(Toy(turns=2))
    assert [*map(length_of_a_game, envs)] == [3, 2, 2]


def test_adapters_share_a_bridged_envs_programs_and_have_their_own_games(tmp_path, compiled):
    game = ToyEngine(Engines(workers=0), folder=str(tmp_path))
    first, second = gymnasium_env(game), gymnasium_env(game)
    first.reset(seed=0)
    first.step(PASS)
    compiled.clear()
    second.reset(seed=1)
    turns = [5 * env.step(PASS)[0]["seats"][0, 0] for env in (first, second, first, second)]
    assert turns == pytest.approx([2, 1, 3, 2]) and not compiled


def test_the_engines_of_a_forgotten_adapter_end(tmp_path):
    before = set(psutil.Process().children())
    env = gymnasium_env(ToyEngine(folder=str(tmp_path)))
    env.reset(seed=0)
    engines = set(psutil.Process().children()) - before
    del env
    gc.collect()
    assert engines and not any(engine.is_running() for engine in engines)


@pytest.mark.slow
def test_forked_workers_play_or_say_to_spawn_if_jax_has_started(tmp_path, toy_configs):
    write_orbax(tmp_path / "policy", random_policy(Toy()))
    command = [
        sys.executable,
        Path(__file__).with_name("forking.py"),
        tmp_path / "policy",
        tmp_path,
    ]
    before, after = json.loads(subprocess.check_output(command))
    assert before == [2, 2, ["player_0", "player_1"]]  # Five marks at 0.2, in each of two games.
    assert all('context="spawn"' in answer for answer in after)


def test_a_bad_action_is_refused_and_changes_nothing():
    env = pettingzoo_env(Toy())
    with pytest.raises(UserError, match="has not begun"):
        env.step({"player_0": PASS, "player_1": PASS})
    env.reset(seed=0)
    for action, message in [
        ([0], r"player_1 must be 2 integers.*shape \(1,\)"),
        ([0.5, 0], "not float64"),
        (None, "not object"),
        ([[0], 0], "ragged"),
        ([0, 2], r"\(slot 0, head style\) must be from 0 to 1, not 2"),
        ([-1, 0], "from 0 to 3, not -1"),
    ]:
        with pytest.raises(UserError, match=message):
            env.step({"player_0": PASS, "player_1": action})
    for agents in (["player_0"], ["player_0", "player_1", "player_2"]):
        with pytest.raises(UserError, match="an action for each of"):
            env.step(dict.fromkeys(agents, PASS))
    seen, *_ = env.step(dict.fromkeys(env.agents, PASS))
    assert seen["player_0"]["seats"][0, 0] == pytest.approx(1 / 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"players": 3}, "players must be one of 2, not 3"),
        ({"seat": 2}, "seat must be one of 0, 1, not 2"),
        ({"opponents": "busy"}, r"neither a file, a folder nor a built-in bot \(idle\)"),
        ({"opponents": Path(__file__)}, "is an agent file. Name a policy or a built-in bot"),
        ({"opponents": ["idle", "idle"]}, "a list of 1, not of 2"),
        ({"opponents": Policy("p", None, replace(Toy.spec, game="go"), {})}, "a policy for go"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        gymnasium_env(Toy(), **options)


def test_a_game_without_bots_needs_an_opponent():
    game = Toy()
    game.spec = replace(Toy.spec, bots=())
    with pytest.raises(UserError, match="no built-in bot"):
        gymnasium_env(game)


@pytest.mark.parametrize("library", ["gymnasium", "pettingzoo"])
def test_a_missing_library_names_its_extra(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=f"the `{library}` extra"):
        getattr(rtsjax.adapters, f"{library}_env")(Toy())


@pytest.mark.slow
def test_the_manual_runs_and_orbit_wars_passes_every_checker():
    page, names = (CHECKOUT / "docs" / "adapters.md").read_text(), {}
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for example in examples:
        exec(example, names)
    rtsjax.check_env(names["game"])
    pass_both_checkers(names["game"], players=4)
