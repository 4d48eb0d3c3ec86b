"""A pytest plugin: where pip has to leave a library out, the tests that reach for it skip."""

import sys

import pytest

LEFT_OUT = {
    "array_record": sys.platform == "win32" or sys.version_info >= (3, 15),
    "grain": sys.platform == "win32" or sys.version_info >= (3, 15),
    "kaggle_environments": sys.version_info >= (3, 14),
    "pettingzoo": sys.version_info >= (3, 15),
    "ray": sys.platform != "linux" or sys.version_info >= (3, 15),
}


class LastResort:
    """It is asked only for the modules that no other finder has."""

    def find_spec(self, name, path, target=None):
        if LEFT_OUT.get(name):
            pytest.skip(f"pip cannot install {name} here.", allow_module_level=True)


def pytest_configure():
    sys.meta_path.append(LastResort())
