"""ZooKeeper's bytes: jute records, transaction logs, snapshots, epoch files, zoo.cfg and the wire protocols."""
