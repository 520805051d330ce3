"""A clean Debian to install into, and the proof that an installed exporter serves the demo."""

import contextlib
import functools
import os
import pathlib
import platform
import re
import shutil
import signal
import subprocess
import tempfile
import urllib.request

from support import ROOT, Metrics, wait_for

NAME = "hpc-gpu-exporter"
TARGET = pathlib.Path(os.environ["CARGO_TARGET_DIR"])
# .ci/packaging makes and removes it.
WORK = pathlib.Path(os.environ["PACKAGING_WORK"])


def run(*command, **options):
    """Returns stdout and stderr together."""
    done = subprocess.run(
        command, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    assert done.returncode == 0, f"{command} exited with {done.returncode}:\n{done.stdout}"
    return done.stdout


@functools.cache
def dist():
    run(ROOT / "packaging/build", WORK / "dist")
    return WORK / "dist"


def package(pattern):
    (path,) = dist().glob(pattern)
    return path


def unpack_tarball(prefix):
    """As docs/deployment.md says."""
    careful = ("--no-overwrite-dir", "--keep-directory-symlink")
    run("tar", "-xf", package("*.tar.gz"), "-C", prefix, "--strip-components=1", *careful)


@functools.cache
def minimal_debian():
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()[0]
    # The debug binary needs this machine's glibc.
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    root = WORK / "debian"
    run("unshare", "--mount", "debootstrap", "--variant=minbase", "--include=systemd", suite, root, mirror)
    shutil.rmtree(root / "var/cache/apt/archives")
    return root


def fresh_debian():
    root = pathlib.Path(tempfile.mkdtemp(dir=WORK), "root")
    run("cp", "-a", minimal_debian(), root)
    return root


def apt_install(root, *packages):
    """Starts no service."""
    (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
    (root / "usr/sbin/policy-rc.d").chmod(0o755)
    inside = ("unshare", "--pid", "--fork", f"--mount-proc={root}/proc", "chroot", root)
    run(*inside, "apt-get", "-qq", "install", "--no-install-recommends", *packages)
    (root / "usr/sbin/policy-rc.d").unlink()


@contextlib.contextmanager
def serving(*command):
    """Yields the metrics of a command that starts the exporter on a port of its choice."""
    with tempfile.NamedTemporaryFile("w", dir=WORK) as log:
        process = subprocess.Popen(command, cwd=WORK, stdout=log, stderr=log, start_new_session=True)

        def address():
            ended = process.poll() is not None
            text = pathlib.Path(log.name).read_text()
            if ended:
                raise RuntimeError(f"{command} ended:\n{text}")
            return re.search(r"listening.*?(127\.0\.0\.1:\d+)", text)

        try:
            url = f"http://{wait_for('the exporter to listen', address)[1]}/metrics"
            with urllib.request.urlopen(url) as response:
                yield Metrics(response.read().decode())
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            process.wait(timeout=60)


def assert_serves_the_demo(*command):
    with serving(*command, "--demo", "--web.listen-address=127.0.0.1:0") as metrics:
        assert metrics.sum("hpc_gpu_source_up", source="nodes") == 1, metrics.text
        assert metrics.sum("hpc_gpu_devices", state="allocated"), metrics.text
