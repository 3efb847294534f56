"""Searches of the models and variants that ship. Each runs once, however many tests look at it."""

from functools import cache

from model_check.engine.result import Options
from zabkit.checking import check

# No search here should come near it. It turns a runaway into a failure.
LIMIT = 300
# Liveness runs without reductions, where these two have tens of millions of states at their defaults.
LIVENESS_BOUNDS = {"broadcast": {"links": "atomic"}, "zab": {"epochs": 1, "rounds": 1}}


@cache
def searched(model, variant=None, only=None, reduce=True):
    options = Options(reduce=reduce, time_limit=LIMIT)
    checked = check(model, variant=variant, properties=[only] if only else [], options=options)
    object.__setattr__(checked.result, "explored", tuple)  # let go of the search's tables
    return checked
