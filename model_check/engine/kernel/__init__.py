"""The compiled part of the engine. It sees only arrays of integers, and runs without the interpreter's lock."""
