"""Whether real runs, and our own code, keep to the spec."""
