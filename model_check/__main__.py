"""`python -m model_check` is `zab check`."""

import sys

from zabkit.cli import main

main(["check", *sys.argv[1:]])
