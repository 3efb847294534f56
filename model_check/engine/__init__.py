"""An explicit-state model checker that knows no protocol."""
