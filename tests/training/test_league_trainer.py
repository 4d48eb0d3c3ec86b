import json
import shutil
from collections import defaultdict
from dataclasses import asdict, replace
from xml.etree import ElementTree

import chex
import jax
import numpy as np
import pytest
from recipes import BEATS, HANDS, Builder, Hands
from toy_runs import SMALL, STEPS, figures, run, saved

import rtsjax
from rtsjax import train
from rtsjax.env import observation_shapes
from rtsjax.exporting.formats import write_orbax
from rtsjax.goals import strategies
from rtsjax.learn.learner import Learner
from rtsjax.learn.opponents import SELF
from rtsjax.nets import weights
from rtsjax.policy import Policy
from rtsjax.store.catalog import read_meta
from rtsjax.store.metrics import read_metrics
from rtsjax.training import warm_start
from rtsjax.training.league_trainer import LeagueTrainer
from rtsjax.training.presets import train_config

pytestmark = pytest.mark.usefixtures("toy_configs", "traced_once")


def table(folder):
    return json.loads((folder / "league.json").read_text())


@pytest.mark.slow
def test_the_leagues_mixture_is_sound_where_self_play_goes_round_in_circles(tmp_path):
    arguments = [
        *("env=hands", "algo.games=64", "algo.rollout=4", "algo.minibatches=2", "devices=1"),
        *("algo.learning_rate={start:0.005,shape:constant}", "model.width=8", "model.depth=1"),
        *("algo.entropy={start:0.3,shape:constant}", "eval.games=0", "total_steps=76800"),
    ]
    alone, league = tmp_path / "alone", tmp_path / "league"
    assert train.main([*arguments, f"run_dir={alone}"]) == 0
    rules = "league=pfsp", "league.phase_updates=15", "league.threshold=1", "league.main_share=0.8"
    assert train.main([*arguments, f"run_dir={league}", *rules]) == 0

    played = np.array([[row[f"action/hand/{hand}"] for hand in HANDS] for row in figures(alone)])
    turns = np.diff(played[played.max(axis=1) > 0.6].argmax(axis=1)) % 3
    assert (turns == 1).sum() >= 6 > (turns == 2).sum()  # Rock, paper, scissors, twice or more.
    circling = (played[150:] @ BEATS.T).max(axis=1).mean()  # What the best reply would win.

    view = Hands().reset(jax.random.key(0)[None], None)[1]
    mixture = 0
    for name, share in table(league)["mixture"].items():
        policy = rtsjax.load(league if name == "main_0" else league / "policies" / name)
        mixture += share * np.exp(policy.act(view, jax.random.key(0)).log_probs["hand"][0, 0, :, 0])
    assert (BEATS @ mixture).max() <= circling / 2

    # The bot always plays rock, so a payoff against it says how its winner stood to paper.
    rows = [row for row in read_metrics(league) if "payoff/main_0/rock" in row]
    assert rows[0]["payoff/main_0/rock"] == pytest.approx(0.5, abs=0.15)
    assert max(row["payoff/main_0/rock"] for row in rows[:30]) > 0.7
    assert "Elo over the start" in (league / "curves.svg").read_text()
    cells = ElementTree.parse(league / "payoffs.svg").findall(".//{*}rect/{*}title")
    assert any(cell.text.startswith("main_0 v rock: ") for cell in cells)


@pytest.fixture
def seed(tmp_path):
    config, env = train_config(["env=builder", "model.core=lstm", "model.width=4", "model.depth=1"])
    blank = Policy("", None, env.spec, asdict(config))
    params = blank.network.initial_params(0, observation_shapes(env))
    write_orbax(tmp_path / "seed", replace(blank, stored=params))
    return tmp_path / "seed"


@pytest.fixture
def arguments(seed):
    """A crowded league with a recurrent seed, which also teaches, and an exploiter with a goal."""
    strategies.write(seed / "goals.json", Builder.spec.game, {"b": {"order": ["b"] * 20}})
    return [
        *(*SMALL, "env=builder", "env.turns=20", "devices=2", "league=pfsp", "league.mains=2"),
        *(f"league.seeds=[{seed}]", f"teacher={seed}", "league.loaded=3", "league.max_snapshots=2"),
        *("league.phase_updates=3", "league.reset_to=main", "league.main_share=0.6"),
        *(
            "goals.only=[a]",
            f"goals.file={seed}/goals.json",
            "league.goals.main_exploiter_0=b",
            "goals.order=10",
        ),
        *("model.depth=1", f"total_steps={20 * STEPS}"),
    ]


@pytest.mark.slow
def test_a_killed_league_resumes_whole_and_stays_bounded(tmp_path, arguments, seed, monkeypatch):
    whole, killed, seen = tmp_path / "whole", tmp_path / "killed", []
    update, request, save = LeagueTrainer.update, Learner.request, LeagueTrainer._save
    pooled = defaultdict(list)

    def first_request(self, state, levels, frozen, learner_id):
        if not self._queues[learner_id]:
            assert [len(pool.ids) for pool in frozen.pools] == [3, 1]
            pooled[learner_id].append({int(n) for pool in frozen.pools for n in pool.ids})
        request(self, state, levels, frozen, learner_id)

    def watched(self, *inputs):
        before = [set(each.games.lineup.rival.tolist()) for each in self._states]
        state, row = update(self, *inputs)
        own = self._learning.number
        games, loaded = self._states[own].games, pooled[own][-1 - len(self.learner._queues[own])]
        met = before[own] | set(games.lineup.rival.tolist())
        assert {opponent for opponent in met if opponent > SELF} <= loaded
        seen.append((self._learning.name, games.state.trails.goal[:, 0].tolist(), loaded))
        return state, row

    def saving(self, state):
        """What a kill leaves at the worst moment: a snapshot that no checkpoint names yet."""
        if self.progress.update > 12 and not killed.exists():
            self.checkpoints._orbax.wait_until_finished()
            shutil.copytree(whole, killed)
        save(self, state)

    monkeypatch.setattr(LeagueTrainer, "_save", saving)
    monkeypatch.setattr(LeagueTrainer, "update", watched)
    monkeypatch.setattr(Learner, "request", first_request)
    assert train.main([*arguments, f"run_dir={whole}"]) == 0
    goals = {name: {g for who, each, _ in seen if who == name for g in each} for name, *_ in seen}
    assert (goals["main_exploiter_0"], goals["main_0"]) == ({1}, {0, 1, 2})
    assert len(set().union(*(loaded for *_, loaded in seen))) > 5  # More than fit at once.
    snapshots = {path.name for path in (whole / "policies").glob("*-*")}
    assert len(snapshots) == 6
    assert 2 <= sum(member["name"] in snapshots for member in table(whole)["members"]) < 6
    assert all(row["teacher_kl/target"] > 0 for row in figures(whole))

    stored = read_meta(killed / "checkpoints" / str(saved(killed)[-1]))["league"]
    assert saved(killed)[-1] < len(figures(killed)) < 20
    assert len(stored["members"]) == len(stored["points"]) == len(stored["elo"]) > 7
    shutil.rmtree(seed)  # The run has its own copies.
    assert train.main([*arguments, f"run_dir={killed}"]) == 0
    assert figures(killed) == figures(whole)
    assert table(killed) == table(whole)
    exploiters = (rtsjax.load(each / "policies" / "main_exploiter_0") for each in (killed, whole))
    chex.assert_trees_all_equal(*(policy.params for policy in exploiters))


def test_learners_start_from_init_and_adapted_seeds_get_pools_of_their_own(tmp_path, seed):
    source = rtsjax.load(seed)
    adapted = replace(source, stored=weights.add_lora(source.params, weights.Lora(rank=1), 0))
    warm_start.save_policy(tmp_path, "adapted", adapted)
    seeds = f"league.seeds=[{seed},{tmp_path}/policies/adapted,{seed}]"
    keys = "env=builder", "league=pfsp", f"init={seed}", "lora.rank=2", f"run_dir={tmp_path}/run"
    trainer = LeagueTrainer(*train_config([*keys, seeds]))
    assert [len(pool.ids) for pool in trainer.frozen.pools] == [16, 2, 1]
    chex.assert_trees_all_equal(trainer.roster.policies["start"].params, source.params)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("league.bots=[nobody]", "each of league.bots"),
        ("league.seeds=[nowhere]", "nowhere"),
        ("league.bots=[pretrained:orbitwars]", "each of league.bots must be one of idle"),
        ("league.goals.main_exploiter_0=a", "Add it to goals.only"),
        ("curriculum=ladder", "Leave out curriculum"),
        ("teacher=last_best eval.games=2", "Leave out the keys that name last_best"),
        ("algo.lag=15", "league.loaded must be at least 17"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, mistake, message):
    assert run(tmp_path / "run", "league=pfsp", *mistake.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
