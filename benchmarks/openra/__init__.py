"""The measurements that are particular to OpenRA."""
