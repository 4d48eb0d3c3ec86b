"""A key that ends in `password` is never stored, logged or shown."""

from typing import Any


def without_passwords(config: Any) -> Any:
    """A config as it may be stored, logged or shown."""
    if isinstance(config, list | tuple):
        return [without_passwords(item) for item in config]
    if not isinstance(config, dict):
        return config
    return {key: without_passwords(value) for key, value in config.items() if not is_password(key)}


def is_password(key: object) -> bool:
    return str(key).endswith("password")
