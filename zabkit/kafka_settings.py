"""For each combination of Kafka's settings, the fewest faults that lose an acknowledged record or stop writes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from model_check.engine.result import Options
from model_check.models.entry import Bound
from zabkit.checking import check

NONE, UNKNOWN = "none", "unknown"  # up to the limit on faults: there is no such run, or a search did not finish


class Row(NamedTuple):
    acks: Bound
    min_isr: int
    unclean: bool
    loses: int | str
    loses_on_power_failure: int | str
    stops_writes: int | str


def rows(servers: int, most_faults: int, options: Options) -> Iterator[Row]:
    # min.insync.replicas is consulted only for acks=all.
    producers: list[tuple[Bound, int]] = [(1, 1), *(("all", size) for size in range(1, servers + 1))]
    stopped = False

    def fewest(failure: str, bounds: Mapping[str, Bound]) -> int | str:
        nonlocal stopped
        for faults in range(1, most_faults + 1):
            if stopped:
                return UNKNOWN
            checked = check("kafka-isr", bounds={**bounds, "faults": faults}, properties=[failure], options=options)
            if checked.violated == failure:
                return faults
            stopped = checked.verdict != "holds"
        return UNKNOWN if stopped else NONE

    for unclean in (False, True):
        for acks, min_isr in producers:
            bounds: dict[str, Bound] = {"servers": servers, "acks": acks, "min_isr": min_isr, "unclean": unclean}
            yield Row(
                acks,
                min_isr,
                unclean,
                fewest("acknowledged-lost", bounds),
                fewest("acknowledged-lost", bounds | {"power": True}),
                fewest("writes-stop", bounds | {"recover": False}),
            )
