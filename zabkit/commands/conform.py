"""`zab conform`: check the reference implementation against the specs."""

from pathlib import Path

import click

from zabkit.outcome import EXIT_CODES, json_option, print_json, spec_option


@click.command("conform")
@click.option("--variant", metavar="NAME", help="Check a variant (see zab list) in place of the real rules.")
@spec_option
@json_option
def command(variant: str | None, spec_dir: Path | None, as_json: bool) -> int:
    """Check the implementation against the specs.

    Every distinct step that the code takes in a few explored models must be one that the spec allows, and every
    action of the spec must be taken by some step.
    """
    import msgspec

    from conformance.conform.check import conform
    from model_check import catalogue
    from spec.evaluator import TlaError
    from zabkit.views.conform import print_conformance, watching

    try:
        with watching() as progress:
            result = conform(spec_dir, catalogue.variant(variant).rules if variant else None, progress=progress)
    except (catalogue.BadRequest, TlaError) as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        print_json({"verdict": result.verdict, **msgspec.to_builtins(result)}, spec_dir)
    else:
        print_conformance(result)
    return EXIT_CODES[result.verdict]
