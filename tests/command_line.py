"""The `unbraid` command, run in the test's own process."""

from unbraid.cli import main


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
