"""The TLA+ specs, and the evaluator that runs them."""
