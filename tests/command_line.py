"""The `unbraid` command, run in the test's own process."""

import sys
from unittest.mock import patch

from unbraid.cli import main


def command(*words):
    """Runs the command. A refusal raises SystemExit with its message."""
    with patch.object(sys, "argv", ["unbraid", *map(str, words)]):
        main()


def printed_by_main(capfd, caplog, fails):
    """Runs the command in `sys.argv`, and returns all that it prints and logs."""
    caplog.clear()
    try:
        status = main()
    except SystemExit as stop:
        status = stop.code
    printed = "".join(capfd.readouterr()) + caplog.text + str(status)
    assert bool(status) == fails and "Traceback" not in printed, printed
    return printed
