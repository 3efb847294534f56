"""`zab list`: what can be checked."""

import click

from zabkit.outcome import json_option, print_json


@click.command("list", short_help="List the models, properties and variants.")
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the models that `zab check` knows. With NAME, explain that model, property or variant."""
    from model_check.catalogue import BadRequest
    from zabkit.listing import listing
    from zabkit.views.listing import show_found, show_model, show_models
    from zabkit.views.page import Page

    try:
        listed = listing(name)
    except BadRequest as error:
        raise click.ClickException(str(error)) from error
    if as_json:
        print_json(listed)
    elif not name:
        show_models(listed, Page())
    else:
        (show_model if listed["models"] else show_found)(listed, Page())
