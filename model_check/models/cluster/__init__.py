"""The cells that the `election`, `broadcast` and `zab` models are made of. The protocol itself is in refimpl.zab."""
