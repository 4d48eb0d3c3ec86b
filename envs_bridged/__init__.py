"""Real engines behind a host callback. See docs/engines.md."""
