"""The pool of processes that engines run in."""
