"""ZooKeeper's protocol as pure functions: `step(state, input) -> (state, effects)` for one server.

There is no clock, socket, thread or randomness here. The model checker and the real server run this same code. Each
rule is a small method, so that a subclass can replace one. Read in this order:

- `zxid`, `ensemble`: transaction ids and quorums
- `messages`, `effects`, `state`: what servers say, do and remember
- `election`: Fast Leader Election
- `replica`, `leader`, `learner`, `core`: discovery, synchronization and broadcast
- `peer`: election and ZAB together
- `sessions`: client sessions, above ZAB
"""
