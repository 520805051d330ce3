"""slurmrestd in the lab: tokens, and servers beside the one that the lab starts."""

import itertools
import subprocess

from support import wait_for

LAB_URL = "http://127.0.0.1:6820"
TOKEN_FILE = "/lab/token"
PORTS = itertools.count(6821)


def issue_token(lab, user="monitor", seconds=3600):
    """Replaces the token file in one step, and returns the token."""
    line = lab.run("scontrol", "token", f"username={user}", f"lifespan={seconds}")
    fresh = lab.root / "lab/token.new"
    fresh.write_text(line)
    fresh.replace(lab.root / TOKEN_FILE[1:])
    return line.strip().removeprefix("SLURM_JWT=")


def flags(url=LAB_URL):
    return ["--slurm.rest-url", url, "--slurm.rest-token-file", TOKEN_FILE]


def serving_flags(url=LAB_URL):
    """slurmrestd never shows slurmdbd's PrivateData, so without the last flag the names would be withheld."""
    return [*flags(url), "--web.ignore-private-data"]


def start_server(lab, *options, environment=()):
    """Another slurmrestd, which ends with the cluster. Returns its URL."""
    address = f"127.0.0.1:{next(PORTS)}"
    security = "SLURMRESTD_SECURITY=disable_unshare_sysv,disable_unshare_files"
    command = ["env", "SLURM_JWT=daemon", security, *environment, "slurmrestd", "-a", "rest_auth/jwt"]
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    detached = lab.command("setsid", "--fork", *command, *options, address, user="restd")
    subprocess.run(detached, check=True, **quiet)
    wait_for("slurmrestd", lambda: lab.attempt("curl", "--silent", address).returncode == 0)
    return f"http://{address}"


def server_with_whole_arrays(lab):
    """22.05 has no other way to tell all the tasks of an array."""
    return start_server(lab, environment=["SLURM_BITSTR_LEN=0"]) if lab.version < 2405 else LAB_URL


def make_operator(lab, user="monitor"):
    lab.run("sacctmgr", "-i", "add", "user", user, "Account=physics", "AdminLevel=Operator")
