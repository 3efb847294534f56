"""Run a real ensemble on loopback under a seeded workload and faults, and keep what an operator would collect."""
