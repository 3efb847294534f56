"""Z3 proofs of what the checker cannot reach: all 64-bit values, and any number of servers, epochs and writes."""
