"""`zab replay`: judge a real run against the spec."""

from pathlib import Path

import click

from zabkit.outcome import EXIT_CODES, json_option, print_json, spec_option


def _assignments(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[tuple[int, str]]:
    pairs = [value.partition("=") for value in values]
    if not all(server.isdecimal() and path for server, _, path in pairs):
        raise click.BadParameter("write it as ID=PATH, for example 2=logs/b.log")
    return [(int(server), path) for server, _, path in pairs]


@click.command("replay")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True))
@click.option(
    "--server", "assigned", multiple=True, callback=_assignments, metavar="ID=PATH", help="Say whose a file is."
)
@spec_option
@json_option
def command(paths: tuple[str, ...], assigned: list[tuple[int, str]], spec_dir: Path | None, as_json: bool) -> int:
    """Judge a real run against the spec.

    PATHS are logs, data directories, configs and a client history, in any folders or archives; - is standard input.
    """
    import msgspec

    from conformance.evidence.collect import collect
    from conformance.replay.judge import replay
    from spec.evaluator import TlaError

    try:
        result = replay(collect(paths, assigned), spec_dir)
    except TlaError as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        print_json(msgspec.to_builtins(result), spec_dir)
        return EXIT_CODES[result.verdict]
    click.echo(result.verdict)
    for epoch in result.epochs:
        click.echo(f"epoch {epoch.epoch}: leader {epoch.leader}")
    for finding in result.findings:
        click.echo(f"{finding.property}: {finding.summary!a}")
    for unchecked in result.not_checked:
        click.echo(f"not checked: {unchecked.what!a}")
    return EXIT_CODES[result.verdict]
