"""The catalogue on the terminal."""

from zabkit.listing import Listing
from zabkit.views.page import Page, settings


def show_models(listed: Listing, page: Page) -> None:
    width = max(len("  properties"), *(len(model["name"]) for model in listed["models"])) + 2
    for model in listed["models"]:
        page.line(model["summary"], label=(f"{model['name']:<{width}}", "bold"))
        properties = [row["id"] for row in listed["properties"] if model["name"] in row["models"] and _promises(row)]
        variants = [row["name"] for row in listed["variants"] if row["model"] == model["name"]]
        for label, text in ("bounds", settings(model["bounds"])), ("properties", properties), ("variants", variants):
            if text:
                page.line(text if isinstance(text, str) else ", ".join(text), label=(f"  {label:<{width - 2}}", "dim"))
        page.line()
    page.line("`zab list NAME` explains a model, a property or a variant.")


def _promises(row: dict[str, object]) -> bool:
    return row["kind"] != "sometimes"


def show_model(listed: Listing, page: Page) -> None:
    (model,) = listed["models"]
    page.line(model["summary"], label=(f"{model['name']}  ", "bold"))
    page.line(settings(model["bounds"]), label=("Default bounds: ", "dim"))
    for kind in ("always", "eventually", "sometimes"):
        rows = [(row["id"], row["sentence"]) for row in listed["properties"] if row["kind"] == kind]
        _section(page, kind.capitalize(), rows)
    _section(page, "Variants", [(row["name"], _described(row)) for row in listed["variants"]])


def show_found(listed: Listing, page: Page) -> None:
    """Properties and variants, each with how to ask for it."""
    for row in listed["properties"]:
        page.line(row["sentence"], label=(f"{row['id']}  ", "bold"))
        option = "--property" if _promises(row) else "--witness"
        if row["models"]:
            page.line(f"In {', '.join(row['models'])}: ", (f"{option} {row['id']}", "cyan"), label="  ")
        else:
            page.line("Only `zab replay` judges it.", label="  ")
    for row in listed["variants"]:
        page.line(_described(row), label=(f"{row['name']}  ", "bold"))
        page.line((f"zab check {row['model']} --variant {row['name']}", "cyan"), label="  ")


def _described(variant: dict[str, str]) -> str:
    outcome = f"Gives {variant['breaks']}" if variant["breaks"] else "Holds within its bounds"
    return f"{variant['summary'].rstrip('.')}. {outcome}."


def _section(page: Page, title: str, rows: list[tuple[str, str]]) -> None:
    if not rows:
        return
    page.line()
    page.line((title, "bold"))
    width = max(len(name) for name, _ in rows) + 2
    for name, text in rows:
        if page.console.is_terminal and page.console.width < 2 * width + 10:
            page.line((name, "cyan"), " ", text, label="  ")
        else:
            page.line(text, label=(f"  {name:<{width}}", "cyan"))
