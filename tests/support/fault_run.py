"""One seeded run of our server under faults."""

import json
import re

from conformance.record.programs import java, reference
from conformance.record.recorder import Script, record
from tests.support.command import zab


def fault_run(folder, seed, faults=3):
    """How many creates were acknowledged, and what went wrong. Odd seeds mix in one or two Java servers."""
    programs = [reference()] * 3
    for place in [(0,), (2,), (0, 1), (1, 2)][seed // 2 % 4] if seed % 2 else ():
        programs[place] = java()
    recording = record(folder, Script(tuple(programs), seed, faults=faults))
    wrong = [recording.stuck] if recording.stuck else []
    # Apart from replay: at the end every server is asked for every node, and must have those that nobody removed.
    history = list(map(json.loads, (folder / "history.jsonl").read_text().splitlines()))
    created = {op["path"] for op in history if (op["type"], op["f"]) == ("ok", "create") and not op.get("ephemeral")}
    kept = created - {op["path"] for op in history if op["f"] == "delete"}
    for path in sorted(kept):
        reads = [op for op in history if op["path"] == path and op["f"] == "sync_get" and op["type"] != "invoke"]
        answers = [op["type"] for op in reads if op.get("error") in (None, "NoNodeError")]
        if answers[-3:] != ["ok"] * 3:
            wrong.append(f"{path} was not read back")
    for log in folder.glob("*/zookeeper.log"):
        wrong += [f"{log}: {found}" for found in re.findall("Traceback|First digest mismatch", log.read_text())]
    if (replayed := zab("replay", folder, "--json").json)["verdict"] != "conforms":
        wrong.append((replayed["verdict"], [finding["summary"] for finding in replayed["findings"]]))
    return len(created), wrong
