"""Check, prove and replay ZooKeeper's protocol."""
