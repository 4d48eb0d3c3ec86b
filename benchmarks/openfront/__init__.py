"""The measurements that are particular to OpenFront."""
