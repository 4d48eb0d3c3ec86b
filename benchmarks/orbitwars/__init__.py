"""The measurements that are particular to Orbit Wars."""
