"""A ZooKeeper server for study and testing: an asyncio shell around the pure core in `refimpl.zab`.

The shell turns bytes, timers and finished writes into the core's inputs, and carries out its effects. Everything runs
on one thread. Read in this order:

- `host`: feeds election and ZAB, and does what they ask
- `storage`: the data directory
- `link`, `ballots`, `quorum_links`, `packets`: connections, and ZooKeeper's election and quorum protocols on them
- `service`: what sits above ZAB: the tree, sessions, watches, and the leader's preparing of transactions
- `client`, `replies`, `admin`: the client protocol and the four-letter commands
- `settings`, `journal`, `story`, `run`: zoo.cfg, the log and what it says, and starting and stopping
"""
