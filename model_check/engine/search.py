"""The way in: `check(model, options)`."""

from model_check.engine.model import Model
from model_check.engine.result import CheckError, Options, Result
from model_check.engine.simulate import Simulation
from model_check.engine.watch import Watch


def check(model: Model, options: Options | None = None) -> Result:
    """Explore a model and judge it. Raises `CheckError` if the search cannot run."""
    options = options or Options()
    if options.simulate and (options.checkpoint or options.ray):
        raise CheckError("random walks run in one process and keep no checkpoint")
    watch = Watch(options)
    with watch.catching_interrupt():
        if options.simulate:
            return Simulation(model, options, watch).run()
        # Only this needs the compiler, which is slow to import.
        from model_check.engine.exhaustive import search

        return search(model, options, watch)
