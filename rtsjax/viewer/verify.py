"""What `rtsjax.replay verify` does."""

import sys
from pathlib import Path

from rtsjax.base.errors import UserError

from .config import Verify
from .readers import all_readers, reader_of, replay_files


def verify(paths: list[Path], config: Verify) -> int:
    readers = all_readers(config.env)
    passed = failed = 0
    for path in paths:
        try:
            files = replay_files(path, readers)
        except (UserError, OSError) as error:
            failed += 1
            print(f"error: {error}", file=sys.stderr)
            continue
        for file in files:
            try:
                print(reader_of(readers, file).verify_replay(file), flush=True)
                passed += 1
            except UserError as error:
                failed += 1
                print(f"error: {error}", file=sys.stderr)
    if passed + failed > 1:
        print(f"{passed} verified, {failed} failed.")
    return 1 if failed else 0
