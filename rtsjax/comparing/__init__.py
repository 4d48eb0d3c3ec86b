"""Several runs on one page. Start at `comparison.py`."""
