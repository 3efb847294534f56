"""ZooKeeper's recipes, each a `Program` that runs on the real tree, watches and sessions of `models.service`."""
