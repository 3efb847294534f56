"""Judging a real run by the spec. `judge.replay` is the way in, and `result` is what comes out."""
