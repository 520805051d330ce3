"""The .deb's unit under a real systemd, beside munge and slurmctld, in an emulated machine without a network."""

import shutil
import unittest

from installed import NAME, WORK, apt_install, fresh_debian, package, run
from support import ROOT, Metrics

ACCOUNTING_LOG = ROOT / "tests/fixtures/lsf/cluster/accounting-log.txt"
KERNEL_ARGUMENTS = (
    "root=/dev/vda rw console=ttyS0 panic=-1 systemd.run=/guest "
    "systemd.run_success_action=poweroff systemd.run_failure_action=poweroff"
)


def boot():
    """Runs ./guest, and returns the folder of its results."""
    root, disk = fresh_debian(), WORK / "disk"
    tools = ("linux-image-cloud-amd64", "systemd-sysv", "curl", "iproute2", "procps")
    apt_install(root, *tools, "munge", "slurmctld", "slurm-client")
    (root / "etc/hostname").write_text("head\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost head\n")
    shutil.copy(package("*.deb"), root / "package.deb")
    shutil.copy(ACCOUNTING_LOG, root / "lsb.acct")
    shutil.copy(ROOT / "tests/packaging/guest", root)
    run("mkfs.ext4", "-q", "-d", root, disk, "2G")

    machine = ("-accel", "tcg", "-cpu", "max", "-m", "1G", "-nic", "none", "-nographic", "-no-reboot")
    system = ("-kernel", root / "vmlinuz", "-initrd", root / "initrd.img", "-append", KERNEL_ARGUMENTS)
    drive = ("-drive", f"file={disk},format=raw,if=virtio")
    console = run("qemu-system-x86_64", *machine, *system, *drive, input="", timeout=1200)
    run("debugfs", "-R", f"rdump /results {WORK}", disk)
    results = WORK / "results"
    assert (results / "log").exists(), console
    assert (results / "finished").exists(), (results / "log").read_text()
    return results


class Service(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.seen = {file.name: file.read_text() for file in boot().iterdir()}

    def test_it_reads_slurm_through_munge_with_no_setting(self):
        metrics = Metrics(self.seen["slurm.prom"])
        self.assertEqual(metrics.by("gpu_type", "hpc_gpu_devices"), {"a100": 4})
        self.assertEqual(metrics.by("reason", "hpc_gpu_pending_devices"), {"held": 3})

    def test_the_sandbox_is_in_force(self):
        for line in ("NoNewPrivs:\t1", "Seccomp:\t2", "CapBnd:\t0000000000000000"):
            self.assertIn(line, self.seen["status"].splitlines())

    def test_it_reads_a_log_under_home_by_its_group_and_keeps_the_count_over_a_restart(self):
        jobs = len(ACCOUNTING_LOG.read_text().splitlines())
        for name in ("lsf.prom", "restarted.prom"):
            self.assertEqual(Metrics(self.seen[name]).sum("hpc_gpu_finished_jobs_total"), jobs, name)

    def test_setuid_works_only_with_the_drop_in(self):
        self.assertEqual(self.seen["eauth"].split(), [NAME, "root"])

    def test_install_starts_nothing_a_stop_is_clean_and_a_purge_stops_it(self):
        seen = [self.seen[name].strip() for name in ("after-install", "stopped", "left-running")]
        self.assertEqual(seen, ["inactive", "success", "0"])
