"""The model checker, its models and variants, and the Z3 proofs."""
