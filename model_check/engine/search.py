"""The way in: `check(model, options)`."""

from model_check.engine.model import Model
from model_check.engine.result import Options, Result
from model_check.engine.watch import Watch


def check(model: Model, options: Options | None = None) -> Result:
    """Explore a model and judge it. Raises `CheckError` if the search cannot run."""
    options = options or Options()
    watch = Watch(options)
    with watch.catching_interrupt():
        from model_check.engine.exhaustive import Search

        return Search(model, options, watch).run()
