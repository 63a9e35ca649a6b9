"""A real SLURM of one node, on the loopback address, for the length of the tests."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

# Snakemake's plugin drops SLURM_CONF, so no other place will do.
CONFIG = Path("/etc/slurm/slurm.conf")
SETTINGS = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MinJobAge=3600
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=64000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def reason_to_refuse():
    own = [CONFIG, Path("/etc/slurm-llnl/slurm.conf"), Path("/run/slurm/conf/slurm.conf")]
    named = [
        name for name in ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JOB_ID") if name in os.environ
    ]
    if found := [str(file) for file in own if os.path.lexists(file)] + named:
        return f"This machine has a SLURM configuration of its own ({found[0]}). Use a spare one."
    if not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged"])):
        return "SLURM is not installed: apt install slurmctld slurmd slurm-client munge"
    if os.geteuid():
        return f"Writing {CONFIG} takes root. Run this in a container or a spare machine."
    return None


@pytest.fixture(scope="session")
def slurm():
    if reason := reason_to_refuse():
        pytest.exit(reason, returncode=1)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        (folder / "key").write_bytes(secrets.token_bytes(128))
        (folder / "key").chmod(0o600)
        CONFIG.parent.mkdir(exist_ok=True)
        with CONFIG.open("x") as file:
            stack.callback(CONFIG.unlink)
            file.write(SETTINGS.format(host=socket.gethostname().partition(".")[0], folder=folder))
        munge = ["munged", "--foreground", f"--key-file={folder}/key"]
        munge += [f"--socket={folder}/munge.socket", f"--pid-file={folder}/munge.pid"]
        munge += [f"--seed-file={folder}/munge.seed"]
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = stack.enter_context(subprocess.Popen(command))
            stack.callback(daemon.terminate)
            time.sleep(1)
        stack.callback(subprocess.run, ["scancel", "--partition", "all"])
        for _ in range(60):
            if "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout:
                break
            time.sleep(1)
        else:
            pytest.fail("SLURM did not start.")
        yield
