"""What happened in a replay, as far as its orders and each pair of states tell."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from envs_native.openfront.scene import HUMAN, ORDER, STRUCTURES, UNITS
from envs_native.openfront.viewer.chronicle import Chronicle, Deed, Victory

from . import lookup
from .files import Replay


def chronicle(replay: Replay) -> Chronicle:
    index, moments = lookup.indices(replay), replay.moments
    deeds = [
        deed._replace(by=index.get(deed.by or 0), on=index.get(deed.on or 0))
        for number in range(len(moments.turn) - 1)
        for deed in _Step(replay, number).deeds()
    ]
    winner = int(moments.winner[-1])
    if winner not in index:
        return Chronicle(deeds, None)
    victory = Victory(
        turn=int(moments.turn[-1]),
        winners=[index[winner]],
        team=None,
        share=float(moments.tiles[-1, winner] / max(moments.land[-1], 1)),
        timed=replay.timed,
    )
    return Chronicle(deeds, victory)


class _Step:
    """From one state to the next. Its deeds name rows.

    What a seat ordered is dated by the first state, and what was found out by the second.
    """

    def __init__(self, replay: Replay, number: int) -> None:
        self.replay, self.number = replay, number
        self.before = jax.tree.map(itemgetter(number), replay.moments)
        self.after = jax.tree.map(itemgetter(number + 1), replay.moments)
        self.orders = jax.tree.map(itemgetter(number), replay.orders)
        self.turn = int(self.after.turn)
        self.human = np.equal([0, *replay.kinds], HUMAN)  # By row.

    def deeds(self) -> Iterator[Deed]:
        seats = [seat for seat in lookup.human_seats(self.replay) if self.before.tiles[seat + 1]]
        for tell in (self._ordered, self._suffered, self._landed, self._alliances, self._built):
            for seat in seats:
                yield from tell(seat)
        yield from self._eliminations()

    def _ordered(self, seat: int) -> Iterator[Deed]:
        order: Any = jax.tree.map(lambda column: column[seat].item(), self.orders)
        row, turn = seat + 1, int(self.before.turn)
        troops = lookup.troops_sent(self.replay, self.number, seat)
        if troops and order.order == ORDER["attack"]:
            at = lookup.front(self.replay, self.number, row, order.player)
            yield Deed(turn, "attack", row, order.player, at, troops)
        if troops and order.order == ORDER["boat"]:
            target = lookup.owner_at(self.replay, self.number, order.x, order.y)
            sailing = self.after.sailing[seat] - self.before.sailing[seat]
            if sailing.max() > 0:  # It may have made for another's berth nearby.
                target = int(sailing.argmax())
            yield Deed(turn, "boat", row, target, (order.x, order.y), troops)

    def _suffered(self, seat: int) -> Iterator[Deed]:
        """From the game's own AIs, whose orders are not kept. Troops are net of a step's losses."""
        row = seat + 1
        attacking = self.after.received[seat] - self.before.received[seat]
        sailing = self.after.landing[seat] - self.before.landing[seat]
        for by in np.flatnonzero((attacking > 0) & (sailing >= 0) & ~self.human).tolist():
            at = lookup.front(self.replay, self.number + 1, by, row)
            yield Deed(self.turn, "attack", by, row, at, int(attacking[by]))
        for by in np.flatnonzero((sailing > 0) & ~self.human).tolist():
            yield Deed(self.turn, "boat", by, row, None, int(sailing[by]))
        for by in np.flatnonzero((attacking > 0) & (sailing < 0) & ~self.human).tolist():
            at = lookup.front(self.replay, self.number + 1, by, row)
            yield Deed(self.turn, "landing", by, row, at, int(-sailing[by]))

    def _landed(self, seat: int) -> Iterator[Deed]:
        ashore = self.before.sailing[seat] - self.after.sailing[seat]
        attacks = self.after.sent[seat] > self.before.sent[seat]
        for on in np.flatnonzero((ashore > 0) & attacks).tolist():
            if on:
                at = lookup.front(self.replay, self.number + 1, seat + 1, on)
                yield Deed(self.turn, "landing", seat + 1, on, at, int(ashore[on]))

    def _alliances(self, seat: int) -> Iterator[Deed]:
        """Between two seats, the first tells of it."""
        row, before, after = seat + 1, self.before.expiry[seat], self.after.expiry[seat]
        changed = ((before > 0) != (after > 0)) & (self.after.tiles > 0)
        for other in np.flatnonzero(changed & (self.after.tiles[row] > 0)).tolist():
            if self.human[other] and other < row:
                continue
            if after[other]:
                yield Deed(self.turn, "alliance", row, other)
            elif self.orders.order[seat] == ORDER["betray"] and self.orders.player[seat] == other:
                yield Deed(self.turn, "betrayal", row, other)
            elif before[other] > self.turn - self.before.turn:
                yield Deed(self.turn, "betrayal", other, row)
            else:
                yield Deed(self.turn, "expiry", row, other)

    def _built(self, seat: int) -> Iterator[Deed]:
        """A structure that it captured stood there before."""
        stood = self.before.units[:, [0, 2, 3]]
        changed = self.after.units[(self.after.units != self.before.units).any(axis=1)]
        for kind, _, x, y, *_ in changed[changed[:, 1] == seat + 1].tolist():
            if UNITS[kind] in STRUCTURES and not (stood == (kind, x, y)).all(axis=1).any():
                yield Deed(self.turn, "build", seat + 1, None, (x, y), unit=UNITS[kind])

    def _eliminations(self) -> Iterator[Deed]:
        """By whoever took most of its cells. A seat without one falls to its worst attacker."""
        for row in np.flatnonzero((self.before.tiles > 0) & (self.after.tiles == 0)).tolist():
            heirs = self.after.owner[self.before.owner == row]
            claims = np.bincount(heirs[(heirs > 0) & (heirs != row)], minlength=1)
            if not claims.any() and self.human[row]:
                claims = self.before.received[row - 1]
            yield Deed(self.turn, "elimination", int(claims.argmax()), row)
