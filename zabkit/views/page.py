"""Plain lines on a terminal: wrapped under a hanging indent there, and left whole in a pipe so that grep works."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

Part = str | tuple[str, str]  # some text, or some text and its style


def printable(text: str) -> str:
    """The text with control characters spelled out, so that it cannot steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def settings(bounds: Mapping[str, object]) -> str:
    """Bounds as `--set` takes them."""
    return ", ".join(f"{name}={str(v).lower() if isinstance(v, bool) else v}" for name, v in bounds.items())


def _text(*parts: Part) -> Text:
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((printable(text), style) for text, style in styled))


class Page:
    def __init__(self, console: Console | None = None) -> None:
        self.console = console or Console()

    def line(self, *parts: Part, label: Part = "") -> None:
        """One paragraph. Its lines after the first are indented as far as the label reaches."""
        margin, body = _text(label), _text(*parts)
        lines = [body]
        if self.console.is_terminal and body:
            lines = list(body.wrap(self.console, max(self.console.width - len(margin), 12)))
        for text in lines:
            whole = margin + text
            whole.rstrip()
            self.console.print(whole, soft_wrap=True)
            margin = Text(" " * len(margin))
