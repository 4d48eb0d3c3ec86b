"""A unit's features, from its own observation and action mask alone."""

from typing import Any

import jax
import jax.numpy as jnp

Features = dict[str, jax.Array]


def of_unit(
    rules: Any, row: jax.Array, in_range: jax.Array, unit: jax.Array
) -> tuple[Features, Features, jax.Array]:
    """Its own features, those of the other units with the enemies first, and which it sees.

    JaxMARL's `row` has the other allies, the enemies and then the unit itself.
    """
    enemies, allies = rules.num_enemies, rules.num_allies
    others, own = jnp.split(row, [len(row) - len(rules.own_features)])
    others = jnp.roll(others.reshape(-1, len(rules.unit_features)), enemies, axis=0)
    health, x, y, move_x, move_y, last_target, cooldown = others[:, :7].T
    kinds, own_kind = others[:, 7:], own[4:]
    visible = health > 0
    is_enemy = jnp.arange(len(others)) < enemies
    enemy, ally = visible & is_enemy, visible & ~is_enemy

    sight = own_kind @ rules.unit_type_sight_ranges
    distance = jnp.hypot(x, y)
    their_reach = kinds @ rules.unit_type_attack_ranges / jnp.maximum(sight, 1)
    own_reach = own_kind @ rules.unit_type_attack_ranges / jnp.maximum(sight, 1)
    hit_points = health * (kinds @ rules.unit_type_health)

    # A last target is its action's number, as a share of the highest. Enemies count backwards.
    moves = rules.num_movement_actions
    highest = moves - 1 + jnp.where(is_enemy, allies, enemies)
    target = jnp.round(last_target * highest) - moves
    on_me = enemy & (target == allies - 1 - unit)
    focus = (ally & (target == jnp.arange(len(others))[:, None])).sum(axis=1)

    def nearest(among: jax.Array) -> jax.Array:
        return among & (distance == jnp.where(among, distance, 2).min())

    shootable = jnp.pad(in_range, (0, allies - 1))
    closest = nearest(enemy)
    of_others = {
        "enemy": enemy,
        "health": health,
        "hit_points": hit_points / 100,
        "x": 2 * x,
        "y": 2 * y,
        "distance": 2 * distance,
        "move_x": move_x,
        "move_y": move_y,
        "attacking": target >= 0,
        "cooldown": cooldown,
        "in_range": shootable,
        "weakest": shootable & (hit_points == jnp.where(shootable, hit_points, jnp.inf).min()),
        "nearest": closest,
        "threatens": enemy & (distance < their_reach),
        "on_me": on_me,
        "focus": enemy * focus / 2,
        "kind": kinds,
    }
    of_itself = {
        "health": own[0],
        "x": 4 * own[1] - 2,
        "y": 4 * own[2] - 2,
        "cooldown": own[3],
        "ready": own[3] * (own_kind @ rules.unit_type_weapon_cooldowns) < 0.5,
        "kind": own_kind,
        "sees_enemy": enemy.any(),
        "can_attack": in_range.any(),
        "attackers": on_me.sum() / 2,
        "enemy_x": 2 * _mean(x, closest),
        "enemy_y": 2 * _mean(y, closest),
        "enemy_gap": 4 * _mean(distance - own_reach, closest),
        "enemy_reach_gap": 4 * _mean(distance - their_reach, closest),
        "allies_x": 4 * _mean(x, ally),
        "allies_y": 4 * _mean(y, ally),
        "allies": jnp.log1p(ally.sum()),
        "enemies": jnp.log1p(enemy.sum()),
    }
    return of_itself, of_others, visible


def _mean(values: jax.Array, among: jax.Array) -> jax.Array:
    return jnp.where(among, values, 0).sum() / jnp.maximum(among.sum(), 1)
