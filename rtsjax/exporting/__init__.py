"""Exporting a policy. A new format is one function and one row of `FORMATS`, in formats.py."""
