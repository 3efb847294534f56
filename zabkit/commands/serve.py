"""`zab serve`: run the reference server."""

import sys
from pathlib import Path

import click


@click.command("serve", short_help="Run the reference implementation as a server.")
@click.argument("zoo_cfg", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--ensemble",
    type=click.IntRange(1, 9),
    metavar="N",
    help="Start a throwaway cluster of N servers on loopback, with no config. Its data is deleted when it stops.",
)
def command(zoo_cfg: Path | None, ensemble: int | None) -> None:
    """Run the reference implementation as a ZooKeeper server.

    It is the code that `zab check` explores, and is meant for study and testing, not for production. It runs in the
    foreground and logs to standard output.
    """
    from tempfile import TemporaryDirectory

    from refimpl.server.run import serve, write_ensemble
    from refimpl.server.settings import Fatal, load_settings

    if (zoo_cfg is None) == (ensemble is None):
        raise click.UsageError("give either ZOO_CFG or --ensemble N")
    try:
        if zoo_cfg:
            serve([load_settings(zoo_cfg)], sys.stdout)
        elif ensemble:
            with TemporaryDirectory(prefix="zab-ensemble-") as folder:
                servers = list(map(load_settings, write_ensemble(ensemble, Path(folder))))
                ready = f"Ready. Connect to {','.join(str(server.client) for server in servers)} (Ctrl-C stops it)"
                serve(servers, sys.stdout, lambda: click.echo(ready, err=True))
    except Fatal as error:
        raise click.ClickException(str(error)) from error
