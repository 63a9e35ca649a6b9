"""A copy of the project that real Snakemake runs in, and whose code a test may edit."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from support import ROOT

SMOKE = ("--configfile", "experiments/smoke.yaml", str(ROOT / "tests/quicker.yaml"))


def python(*arguments, folder, path, fails=False):
    """Run Python in `folder`, importing unbraid from `path`, and return all that it prints."""
    result = subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert bool(result.returncode) == fails, result.stdout
    assert "Traceback" not in result.stdout, result.stdout
    return result.stdout


def start_python(*arguments, folder, path):
    """As `python`, but in the background, and in a process group of its own."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(path)},
        stdout=(folder / "output.txt").open("w"),
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )


def wait_for(text, log, process):
    while not (log.exists() and text in log.read_text()):
        assert process.poll() is None, f"{log} never said {text!r}"
        time.sleep(0.02)


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        for name in ("src", "workflow", "envs", "profiles", "experiments"):
            shutil.copytree(ROOT / name, folder / name)
        for name in ("Snakefile", "config.yaml", "pyproject.toml", "README.md"):
            shutil.copy(ROOT / name, folder)

    def python(self, *arguments, fails=False):
        return python(*arguments, folder=self.folder, path=self.folder / "src", fails=fails)

    def snakemake(self, *arguments, fails=False):
        return self.python("-m", "snakemake", "--cores", "1", *arguments, fails=fails)

    def planned(self, *arguments):
        """The jobs that a run would start, by the names of their logs."""
        return set(re.findall(r"log: .*/logs/(.+)\.log", self.snakemake("--dry-run", *arguments)))

    @contextmanager
    def edited(self, module, old, new):
        file = self.folder / "src" / "unbraid" / module
        original = file.read_text()
        assert old in original
        file.write_text(original.replace(old, new))
        try:
            yield
        finally:
            file.write_text(original)
