"""Election and ZAB together (QuorumPeer). The two meet in three effects, which the host passes across, in order:

- `Look` and `StartServing`, from ZAB, are inputs to election;
- `Elected`, from election, is an input to ZAB.
"""

from refimpl.zab.core import Zab
from refimpl.zab.election import Election


class Peer(Zab):
    election_rules: type[Election] = Election

    @property
    def election(self) -> Election:
        return self.election_rules(self.sid, self.ensemble)
