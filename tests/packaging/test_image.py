"""The Dockerfile, built by buildah on stand-ins for the official base images."""

import json
import os
import pathlib
import shutil
import unittest

from installed import NAME, WORK, apt_install, assert_serves_the_demo, fresh_debian, run
from support import ROOT

BUILDAH = ("buildah", "--storage-driver=vfs", f"--root={WORK}/containers", f"--runroot={WORK}/containers-run")
os.environ["BUILDAH_ISOLATION"] = "chroot"


def commit(root, image):
    container = run(*BUILDAH, "from", "scratch").split()[-1]
    run(*BUILDAH, "add", container, root, "/")
    run(*BUILDAH, "config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
    run(*BUILDAH, "commit", "--rm", container, image)


def make_base_images():
    root = fresh_debian()
    commit(root, "runtime")
    apt_install(root, "gcc", "libc6-dev", "ca-certificates")
    toolchain = pathlib.Path(run("rustc", "--print", "sysroot").strip())
    run("cp", "-a", toolchain / "bin", toolchain / "lib", root / "usr/local")
    commit(root, "build")
    shutil.rmtree(root)


def vendored_checkout():
    context = WORK / "context"
    shutil.copytree(ROOT, context, ignore=shutil.ignore_patterns("target", ".git", "node_modules", "dist"))
    (context / ".cargo").mkdir(exist_ok=True)
    run("sh", "-c", "cargo vendor --locked --respect-source-config >vendor.toml", cwd=context)
    (context / "vendor.toml").rename(context / ".cargo/config.toml")
    return context


class Image(unittest.TestCase):
    def test_image_builds_and_serves_the_demo_without_root(self):
        make_base_images()
        bases = ("--build-arg=BUILD_IMAGE=localhost/build", "--build-arg=RUNTIME_IMAGE=localhost/runtime")
        run(*BUILDAH, "build", "--pull-never", *bases, "--tag", NAME, vendored_checkout())

        config = json.loads(run(*BUILDAH, "inspect", "--type=image", NAME))["OCIv1"]["config"]
        (volume,) = config["Volumes"]
        self.assertIn(f"HPC_GPU_STATE_DIR={volume}", config["Env"])
        inside = (*BUILDAH, "run", run(*BUILDAH, "from", "--pull-never", NAME).split()[-1], "--")
        self.assertEqual(run(*inside, "id", "-u"), "10077\n")
        run(*inside, "touch", f"{volume}/writable")
        assert_serves_the_demo(*inside, *config["Entrypoint"])
