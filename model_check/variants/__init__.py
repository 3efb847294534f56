"""Models with one rule replaced: real bugs, folklore, and faults that show each property can fail."""
