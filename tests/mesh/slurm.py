"""Runs srun with the given arguments, against a Slurm of eight nodes that it starts on loopback.

Everything stays in the current folder, and the daemons end with it. They check no credentials, so
this is only for a network namespace of its own.
"""

import os
import pwd
import socket
import subprocess
import sys
import time
from pathlib import Path

NODES = 8
PATIENCE_S = 60


def configuration(folder: Path) -> str:
    user = pwd.getpwuid(os.getuid()).pw_name
    settings = {
        "ClusterName": "mesh",
        "SlurmctldHost": f"{socket.gethostname().split('.')[0]}(127.0.0.1)",
        "SlurmUser": user,
        "SlurmdUser": user,
        "AuthType": "auth/none",
        "CredType": "cred/none",
        "MpiDefault": "none",
        "ProctrackType": "proctrack/pgid",
        "TaskPlugin": "task/none",
        "MailProg": "/bin/true",
        "ReturnToService": "2",
        "SlurmdParameters": "config_overrides",
        "CommunicationParameters": "NoAddrCache",
        "StateSaveLocation": folder,
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmctldLogFile": folder / "slurmctld.log",
        "SlurmdSpoolDir": folder / "%n.spool",
        "SlurmdPidFile": folder / "%n.pid",
        "SlurmdLogFile": folder / "%n.log",
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
    for node in range(NODES):
        lines.append(f"NodeName=n{node} NodeAddr=127.0.0.1 Port={17000 + node} CPUs=1")
    return "\n".join([*lines, "PartitionName=all Nodes=ALL Default=YES State=UP", ""])


def idle_nodes() -> int:
    command = ["sinfo", "--noheader", "--Node", "--format=%t"]
    return subprocess.run(command, capture_output=True, text=True).stdout.split().count("idle")


def main() -> int:
    if [name for _, name in socket.if_nameindex() if not name.startswith(("lo", "sim"))]:
        sys.exit("slurm.py: this is only for a network namespace that has nothing but loopback")
    file = Path.cwd() / "slurm.conf"
    file.write_text(configuration(Path.cwd()))
    os.environ["SLURM_CONF"] = str(file)
    commands = [["/usr/sbin/slurmctld", "-D"]]
    commands += [["/usr/sbin/slurmd", "-D", "-N", f"n{node}"] for node in range(NODES)]
    daemons = [subprocess.Popen(command, stdout=sys.stderr) for command in commands]
    try:
        deadline = time.monotonic() + PATIENCE_S
        while idle_nodes() < NODES:
            if time.monotonic() > deadline or any(each.poll() is not None for each in daemons):
                sys.exit("slurm.py: the nodes did not come up")
            time.sleep(0.2)
        return subprocess.run(["srun", *sys.argv[1:]]).returncode
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.wait()


if __name__ == "__main__":
    sys.exit(main())
