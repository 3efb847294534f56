"""The commands that start a server. Each takes the path of a zoo.cfg as its last argument and logs to its output."""

import os
import shutil
import sys
from pathlib import Path

from refimpl.value import Value

_DEBIAN = Path("/usr/share/java")
# Debian's package logs nothing until one of these is on the classpath.
_BINDINGS = (("logback-classic.jar", "logback-core.jar"), ("slf4j-log4j12.jar", "log4j-1.2.jar"))
# A few small servers on one machine should start quickly and leave nothing behind.
SMALL_JVM = ("-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


class RecordError(Exception):
    """Says what is wrong in words for the user."""


class Program(Value):
    name: str
    command: tuple[str, ...]


def debian_classpath() -> str:
    if not (_DEBIAN / "zookeeper.jar").exists():
        raise RecordError("ZooKeeper is not installed: install Debian's `zookeeper` package, or give --classpath")
    for binding in _BINDINGS:
        if all((_DEBIAN / jar).exists() for jar in binding):
            return os.pathsep.join(str(_DEBIAN / jar) for jar in ("zookeeper.jar", *binding))
    raise RecordError("Debian's ZooKeeper would log nothing: install `liblogback-java`")


def java(classpath: str | None = None, level: str = "INFO", options: tuple[str, ...] = SMALL_JVM) -> Program:
    """Apache ZooKeeper: Debian's, unless a classpath is given."""
    if not (executable := shutil.which("java")):
        raise RecordError("there is no `java` on PATH")
    # The server runs in its own folder.
    entries = (str(Path(entry).absolute()) for entry in (classpath or debian_classpath()).split(os.pathsep))
    here = Path(__file__).parent
    logging = (
        f"-Dzabkit.level={level}",
        f"-Dlogback.configurationFile={here / 'logback.xml'}",
        f"-Dlog4j.configuration={(here / 'log4j.properties').as_uri()}",
    )
    main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
    return Program("java", (executable, *options, *logging, "-cp", os.pathsep.join(entries), main))


def reference() -> Program:
    """`zab serve`"""
    return Program("zab", (sys.executable, "-c", "from zabkit.cli import main; main()", "serve"))
