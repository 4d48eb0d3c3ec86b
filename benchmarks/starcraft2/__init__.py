"""The measurements that are particular to StarCraft II."""
