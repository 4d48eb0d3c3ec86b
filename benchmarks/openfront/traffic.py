"""The scripted bot's OpenFront games, played again by the native rules, the env and the engine."""

import itertools
import os
from contextlib import ExitStack
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import Job, SelfTimed, compiled
from envs_bridged.openfront import node
from envs_bridged.openfront.replays import records
from envs_bridged.openfront.simulation import LobbySettings, Simulation, seat_clients, start_info
from envs_native.openfront import bots, rules
from envs_native.openfront.board import WarBoard, spawn, start
from envs_native.openfront.env import OpenFront
from envs_native.openfront.scene import SeatOrders
from envs_native.openfront.terrain import Terrain, coarsen
from rtsjax.env import Tree, stack_levels, training_settings
from rtsjax.runtime import devices
from rtsjax.runtime.devices import BATCH, REPLICATED, TIME_BATCH

TURNS = 300  # After the spawn: ten minutes, so that there are ports and wars.
ENGINE_GAMES = 3


class NativeTraffic:
    """There is a baseline only if an engine can play the same map: `env.maps` must name one."""

    def __init__(self, env: OpenFront, games: int) -> None:
        self._stack = ExitStack()
        self._real = len(env.maps) == 1 and "OPENFRONT_DIR" in os.environ
        if self._real:
            self._stack.callback(node.connect().release)
        self.env = env
        self.levels = stack_levels([env.level(seed) for seed in range(games)])
        self.keys = jax.random.split(jax.random.key(0), (1 + TURNS, games))
        self._step = partial(rules.step, clock=env.clock)

    def record(self) -> None:
        env = self.env
        decide = partial(bots.on_board, seats=env.seats)

        def play(terrain: Terrain, keys: jax.Array) -> Tree:
            def turn(board: WarBoard, key: jax.Array) -> tuple:
                orders = decide(board, terrain)
                board = self._step(board, terrain, orders, key)
                return board, (orders, (board.armies.attacks > 0).sum())

            everyone = jnp.ones(env.seats, bool)
            board = start(keys[0], terrain, everyone, env.lobby)
            board = spawn(board, terrain, decide(board, terrain))
            return board, jax.lax.scan(turn, board, keys[1:])[1]

        batch = jax.jit(jax.vmap(play, (0, 1), (0, 1)))
        self.start, (self.orders, self.attacks) = batch(self.levels.terrain, self.keys)

    def jobs(self, games: int, device_count: int | None) -> dict[str, Job]:
        """In `env`, the seats give random orders, which cost as much as any."""
        pick = np.resize(range(self.keys.shape[1]), games)
        first = jax.tree.map(lambda leaf: leaf[pick], (self.start, self.levels.terrain))
        orders, keys = jax.tree.map(lambda leaf: leaf[:, pick], (self.orders, self.keys[1:]))

        def bare(first: Tree, orders: SeatOrders, keys: jax.Array) -> Any:
            def turn(board: WarBoard, inputs: Tree) -> tuple:
                board = jax.vmap(self._step)(board, first[1], *inputs)
                return board, board.winner

            return jax.lax.scan(turn, first[0], (orders, keys))

        def whole(levels: Tree, keys: jax.Array) -> Any:
            def turn(carry: tuple, keys: jax.Array) -> tuple:
                action = jax.vmap(self.env.actions.random)(carry[1], keys)[:, :, None]
                state, seen, outcome = self.env.step(carry[0], action, keys, settings)
                return (state, seen), outcome

            settings = training_settings(levels, keys.shape[1])
            return jax.lax.scan(turn, self.env.reset(keys[0], settings), keys)

        mesh = devices.mesh(device_count, games)
        steps = games * TURNS
        layout = BATCH, TIME_BATCH, TIME_BATCH
        return {
            "rules": compiled(bare, mesh, layout, (first, orders, keys), steps),
            "env": compiled(whole, mesh, (REPLICATED, TIME_BATCH), (self.levels, keys), steps),
        }

    def baseline(self) -> Job | None:
        """Only the engine's ticks count: not its loading, its spawn phase or any scene."""
        if not self._real:
            return None
        games = itertools.cycle([self._real_game(seed) for seed in range(ENGINE_GAMES)])

        def run() -> int:
            info, turns = next(games)
            with Simulation(info, []) as game:
                game.play(turns[: -TURNS * self.env.ticks])
                job.cpu += game.time_ticks(turns[-TURNS * self.env.ticks :])
            return TURNS

        job = SelfTimed(run)
        return job

    def _real_game(self, seed: int) -> tuple[dict, list]:
        env = self.env
        humans = [True] * env.seats
        lobby = LobbySettings(env.maps[0], env.compact, env.bots, env.nations, env.difficulty)
        info = start_info(lobby, seed, humans)
        with Simulation(info, seat_clients(humans)) as game:
            terrain = coarsen(game.terrain())
            scene = game.place()
            for _ in range(1 + TURNS):
                orders = jax.jit(bots.scripted)(scene, terrain)
                if scene.spawning:
                    scene = game.spawn(orders)
                else:  # Unlike `step`, this goes on after a win, as the rules do here.
                    game.play([game.intents(orders), *[[]] * (env.ticks - 1)])
                    scene = game.scene()
            record = game.record()
        return record["info"], records.turns(record)

    def findings(self, jobs: dict[str, Job]) -> dict[str, Any]:
        figures = {
            "ticks a step": self.env.ticks,
            "cells": self.levels.terrain.land[0].size,
            "players": self.env.seats + self.env.nations + self.env.bots,
            "attacks": float(self.attacks.mean()),
        }
        return {"traffic": figures}

    def close(self) -> None:
        self._stack.close()
