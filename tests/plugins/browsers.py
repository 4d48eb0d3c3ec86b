import shutil

import pytest

from tests.viewer.browser import chromium


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("There is no chromium on PATH.")
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser
