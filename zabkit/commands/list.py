"""`zab list`: what can be checked."""

import click

from zabkit.outcome import json_option, print_json


@click.command("list", short_help="List the models, properties and variants.")
@click.argument("model", required=False)
@json_option
def command(model: str | None, as_json: bool) -> None:
    """List the models that `zab check` knows. With MODEL, explain its bounds, properties and variants."""
    from model_check.catalogue import BadRequest
    from zabkit.listing import listing
    from zabkit.views.listing import show_model, show_models
    from zabkit.views.page import Page

    try:
        listed = listing(model)
    except BadRequest as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        print_json(listed)
    else:
        (show_model if model else show_models)(listed, Page())
