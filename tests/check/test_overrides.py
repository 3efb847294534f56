import sys

from model_check.models.entry import Variant
from model_check.models.recipes.lock import Lock
from zabkit.checking import check


def test_a_variant_can_come_from_a_script_on_standard_input(monkeypatch):
    class Mine(Lock):
        def token(self, state):
            return 0

    monkeypatch.setattr(sys.modules[__name__], "__file__", "<stdin>")
    assert check(variant=Variant("lock", "mine", "", Mine, None)).violated == "stale-write-taken"
