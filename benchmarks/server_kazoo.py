"""Runs kazoo's own test suite, unmodified and from its installed package, against `zab serve`.

    pip install pyjks 'pyOpenSSL<26.2' objgraph pure-sasl    # what kazoo's harness needs
    python benchmarks/server_kazoo.py [pytest arguments]     # a few minutes, mostly asleep; `-k Lock` is quick

The harness starts whatever `java` is first on PATH, with the path of a zoo.cfg as its last argument.
"""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import kazoo.tests

from conformance.record.programs import reference

# They need other event loops, and repeat the same tests.
OTHER_HANDLERS = ("test_eventlet_handler.py", "test_gevent_handler.py")
# The first looks up a host name, and the second binds ports on every interface.
NOT_ON_LOOPBACK = ("test_invalid_hostname", "test_add_remove_observer")


def main() -> int:
    tests = Path(kazoo.tests.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        shim = Path(folder, "java")
        shim.write_text(f'#!/bin/sh\nfor last; do :; done\nexec {shlex.join(reference().command)} "$last"\n')
        shim.chmod(0o755)
        environment = {key: value for key, value in os.environ.items() if key != "CI"} | {
            "PATH": folder + os.pathsep + os.environ["PATH"],
            "TMPDIR": folder,
            "ZOOKEEPER_VERSION": "3.9.5",
            "ZOOKEEPER_CLASSPATH": "unused",
            "ZOOKEEPER_PORT_OFFSET": "9300",
        }
        arguments = sys.argv[1:]
        chosen = arguments.pop(arguments.index("-k") + 1) if "-k" in arguments else "test"
        selection = " and not ".join([f"({chosen})", *NOT_ON_LOOPBACK])
        files = [str(path) for path in sorted(tests.glob("test_*.py")) if path.name not in OTHER_HANDLERS]
        options = ["-q", "-rfEs", "--tb=line", "--show-capture=no", "-c", os.devnull, "-p", "no:cacheprovider"]
        command = [sys.executable, "-m", "pytest", *options, *(a for a in arguments if a != "-k"), "-k", selection]
        return subprocess.run([*command, *files], cwd=folder, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
