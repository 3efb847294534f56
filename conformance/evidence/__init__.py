"""Find logs, data directories, configs and client histories in whatever was handed over, and parse them."""
