"""OpenRA on its own engine, which each worker hosts through pythonnet."""
