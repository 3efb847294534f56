"""Apache ZooKeeper, for the tests that run it."""

import pytest

from conformance.record.programs import RecordError, java


def java_or_skip(**options):
    try:
        return java(**options)
    except RecordError as missing:
        pytest.skip(str(missing))
