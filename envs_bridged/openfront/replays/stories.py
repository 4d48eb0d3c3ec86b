"""GameRecords as Stories, for the page and for the video."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from envs_bridged.openfront.simulation import SEAT_CLIENT, SceneSizes
from envs_native.openfront.scene import BLOCK
from envs_native.openfront.viewer.inspector import PolicyInspector
from envs_native.openfront.viewer.story import Setting, page, tell
from envs_native.openfront.viewer.territories import Territories, ground_of
from envs_native.openfront.viewer.video import film
from envs_native.openfront.viewer.words import CREDIT
from rtsjax.base.errors import UserError
from rtsjax.viewer import Story

from .frames import begin_inspecting, take_snapshots
from .records import RecordPlayback

if TYPE_CHECKING:
    from rtsjax.policy import Policy

SEATS = 8  # The humans that a policy is asked about.


def view_replays(paths: Sequence[Path], policy: "Policy | None" = None) -> str:
    return page(stories(paths, policy), policy)


def write_video(paths: Sequence[Path], policy: "Policy | None", out: Path, comment: str) -> None:
    film(stories(paths, policy), policy, out, comment)


def stories(paths: Sequence[Path], policy: "Policy | None") -> Iterator[Story]:
    inspector = None
    if policy:
        inspector = PolicyInspector(policy, policy.make_env(policy.variant_of("openfront_engine")))
    for path in tqdm(paths, unit="game", delay=2, leave=False, disable=None):
        sizes = SceneSizes(units=inspector.env.units if inspector else 1)
        with RecordPlayback(path).on_engine(SEATS if inspector else 0, sizes) as replay:
            yield _story(replay, inspector)


def _story(replay: RecordPlayback, inspector: PolicyInspector | None) -> Story:
    game = replay.game
    if inspector:
        if not game.info["players"]:
            raise UserError(f"{replay.path} has no human seat for a policy. Leave out agent=.")
        begin_inspecting(inspector, game)
    game.watch()
    assert game.sizes.rows
    territories = Territories(*ground_of(game.terrain()), game.sizes.rows)
    snapshots = take_snapshots(replay, territories, inspector)
    listed = game.players()
    rows, columns = (math.ceil(tiles / BLOCK) for tiles in game.shape)
    setting = Setting(
        file=replay.path.name,
        about=f"{game.info['config']['gameMap']}. {CREDIT}",
        players=[(player.name, player.kind) for player in listed],
        blocks=(rows, columns),
        block=BLOCK,
        by_env=any(re.fullmatch(SEAT_CLIENT, player.client or "") for player in listed),
    )
    return tell(setting, territories, snapshots, game.chronicle())
