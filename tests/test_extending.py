import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"


@pytest.mark.slow
def test_the_manuals_games_keep_the_contract_train_and_share_a_policy(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    for code in (code for language, code in blocks if language in ("python", "yaml")):
        file = tmp_path / code.partition("\n")[0].removeprefix("# ")
        file.parent.mkdir(exist_ok=True)
        file.write_text(code)
    script = "".join(code for language, code in blocks if language == "sh")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    # Perfect play wins every game against this bot, and random play about half.
    assert json.loads((tmp_path / "result.json").read_text())["results"][0]["wins"] >= 60
