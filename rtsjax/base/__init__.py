"""What everything else stands on: errors, files, processes and scores. It needs no JAX."""
