"""Run the `zab` command in this process."""

import contextlib
import io
import json
from typing import NamedTuple

import pytest

from zabkit.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def zab(*args):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as exited:
        main([str(arg) for arg in args])
    return Ran(exited.value.code or 0, out.getvalue(), err.getvalue())


def refusal(*args):
    """The one line with which the command refuses bad input."""
    ran = zab(*args)
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1), ran
    return ran.err
