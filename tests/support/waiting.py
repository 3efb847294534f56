"""Waiting for another process, on a machine that may be busy."""

import time


def eventually(condition):
    """What `condition` returns, once that is true."""
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("it never came about")
