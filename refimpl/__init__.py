"""A reference implementation of ZooKeeper."""
