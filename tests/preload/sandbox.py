"""Runs simverbs-run as an unprivileged user, in a network namespace that has only loopback.

A slip in the mapping of the simulated addresses then cannot reach any network.
"""

import os
import re
import shutil
import unittest
from pathlib import Path

from tools.harness import BIN, Word, run

NOBODY = "65534"
AS_NOBODY = ["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
LOOPBACK_UP = ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]


def in_a_namespace(has_loopback: bool = True) -> list[str]:
    """The start of a command line that stays this user's."""
    words = ["unshare", "--net", *(LOOPBACK_UP if has_loopback else [])]
    if os.geteuid() != 0:
        words[1:1] = ["--user", "--map-current-user", "--keep-caps"]
        words += ["setpriv", "--ambient-caps=-all", "--inh-caps=-all"]
    if run(*words, "true").returncode != 0:
        raise unittest.SkipTest("this user cannot make a network namespace")
    return words


def _copy_private_libraries(binaries: list[Path], folder: Path) -> None:
    """Those that are not the system's may be in a home folder, which that user cannot enter."""
    for library in set(re.findall(r"=> (/\S+)", run("ldd", *binaries).stdout)):
        if not library.startswith(("/lib", "/usr/lib")):
            shutil.copy(library, folder)


def public_runner(folder: Path) -> list[Word]:
    """The start of a command line. `folder` gets a copy of the tool, which every user can read."""
    folder.chmod(0o777)
    (folder / "bin").mkdir()
    shutil.copytree(BIN / "../lib", folder / "lib")
    runner = Path(shutil.copy(BIN / "simverbs-run", folder / "bin"))
    _copy_private_libraries([runner, *folder.glob("lib/**/*.so")], folder / "lib")
    variables = [f"HOME={folder}", f"TMPDIR={folder}", f"LD_LIBRARY_PATH={folder}/lib"]
    return ["env", f"--chdir={folder}", *variables, runner]


def sandboxed_runner(folder: Path) -> list[Word]:
    """As `public_runner`, in the sandbox."""
    return [*in_a_namespace(), *(AS_NOBODY if os.geteuid() == 0 else []), *public_runner(folder)]
