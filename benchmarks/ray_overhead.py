"""What a search costs on a Ray cluster of two nodes on this machine, beside the same search on two threads.

    python benchmarks/ray_overhead.py [--question "broadcast --txns 3"] [--kill]

`--kill` adds a run in which one node is killed halfway. Run it on an idle machine.
"""

import threading

import click

from benchmarks.checks import Checked, check, compile_kernels, row, table, target
from tests.support.ray_cluster import local_cluster

NODES, MACHINES = 2, 16


def project(run: Checked) -> None:
    """With n shards a successor leaves its own n - 1 times in n. Fewer repeats are caught there, too, as n grows."""
    figures, seconds = run.answer["figures"], run.answer["seconds"]
    parcel_bytes = figures["bytes_sent"] / figures["states_sent"]
    least = figures["bytes_sent"] / run.states * NODES / (NODES - 1) * (MACHINES - 1) / MACHINES
    most = parcel_bytes * run.answer["transitions"] / run.states * (MACHINES - 1) / MACHINES
    per_core = run.states / seconds / NODES
    click.echo(
        f"\n{figures['rounds']:,.0f} rounds; {parcel_bytes:.0f} bytes for each successor sent. "
        f"On {MACHINES} machines a distinct state would cost {least:.0f} to {most:.0f} bytes: at {per_core:,.0f} "
        f"states a second, {8e-9 * least * per_core:.1f} to {8e-9 * most * per_core:.1f} Gbit/s out of each core."
    )


@click.command(help=__doc__)
@click.option("--question", default="broadcast --servers 3 --txns 1 --epochs 3 --faults any --set writes=fine")
@click.option("--kill", is_flag=True)
def main(question: str, kill: bool) -> None:
    compile_kernels()
    plain = check(question, "--workers", NODES)
    with local_cluster(NODES) as cluster:
        runs = {"Ray": check(question, "--ray", cluster.address)}
        if kill:
            node = next(iter(cluster.worker_nodes))
            killer = threading.Timer(runs["Ray"].seconds / 2, cluster.remove_node, (node, False))
            killer.start()
            runs["Ray, a node killed"] = check(question, "--ray", cluster.address)
            killer.join()
    table(f"`zab check {question}`", "Distinct states", "Seconds", "Overhead", "Bytes sent a state", "Notes", "Target")
    row("threads", plain.states, f"{plain.seconds:.1f}", "", "", "", "")
    for name, run in runs.items():
        sent, notes = run.answer["figures"]["bytes_sent"] / run.states, "; ".join(run.answer["notes"])
        same = target("the same states", (run.outcome, run.states) == (plain.outcome, plain.states))
        row(name, run.states, f"{run.seconds:.1f}", f"{run.seconds / plain.seconds:.1f} x", f"{sent:.0f}", notes, same)
    project(runs["Ray"])


if __name__ == "__main__":
    main()
