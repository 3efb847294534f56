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
    page.line("`zab list MODEL` explains each property and variant.")


def _promises(row: dict[str, object]) -> bool:
    return row["kind"] != "sometimes"


def show_model(listed: Listing, page: Page) -> None:
    (model,) = listed["models"]
    page.line(model["summary"], label=(f"{model['name']}  ", "bold"))
    page.line(settings(model["bounds"]), label=("Default bounds: ", "dim"))
    for kind in ("always", "eventually", "sometimes"):
        rows = [(row["id"], row["sentence"]) for row in listed["properties"] if row["kind"] == kind]
        _section(page, kind.capitalize(), rows)
    _section(
        page, "Variants", [(row["name"], f"{row['summary']} {_outcome(row['breaks'])}") for row in listed["variants"]]
    )


def _outcome(breaks: str | None) -> str:
    return f"Gives {breaks}." if breaks else "Harmless."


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
