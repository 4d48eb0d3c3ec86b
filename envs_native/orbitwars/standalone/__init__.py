"""The code that is copied into a submission. It needs only NumPy, and its imports are relative."""
