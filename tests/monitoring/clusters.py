"""Imagined clusters, as the series that the exporter and dcgm-exporter would give for them."""

from promtool import selector

STATES = ("allocated", "unavailable", "reserved", "powered_down", "stranded", "planned", "free")
CAUSES = ("exclusive", "cpus", "memory", "fragmented", "time", "backfill", "fits", "unknown")
HOUR = 60
DAY = 24 * HOUR
# The labels by which dcgm-exporter may name the node n1. Every join has to take them all.
DCGM_HOSTS = (
    {"Hostname": "n1", "instance": "10.0.0.1:9400"},
    {"hostname": "n1.example.org", "instance": "n2:9401"},
    {"Hostname": "localhost", "instance": "n1:9400"},
    {"hostname": "3f2a9c1b7d4e", "instance": "n1.example.org:9400"},
    {"instance": "n1"},
)


def during(start, end, value, otherwise=0):
    return lambda minute: value if start <= minute < end else otherwise


def value_at(value, minute):
    return value(minute) if callable(value) else value


class Cluster:
    """Starts healthy and busy: 100 a100 GPUs nearly all in use, and a modest queue from five users."""

    def __init__(self, cluster="alpha", instance="head:10077", job="gpus"):
        self.target = {"cluster": cluster, "instance": instance, "job": job}
        self.series = {selector("up", self.target): 1}
        self.set("exporter_build_info", 1, version="1.0.0")
        for source in ("nodes", "jobs", "reservations", "accounting"):
            self.set("source_up", 1, source=source)
            self.set("source_last_success_timestamp_seconds", lambda minute: minute * 60, source=source)
            self.set("source_rejected_records_total", 3, source=source)
        self.set("accounting_position_timestamp_seconds", lambda minute: (minute - 5) * 60)
        self.devices(allocated=90, unavailable=4, stranded=3, planned=2, free=1)
        self.wanted(cpus=3, backfill=2, fits=1)
        self.demand(150, users=5)
        self.set(
            "partition_oldest_runnable_timestamp_seconds",
            lambda minute: (minute - 6 * HOUR) * 60,
            partition="gpu",
        )

    def set(self, name, value, **labels):
        self.series[selector(f"hpc_gpu_{name}", self.target | labels)] = value
        return self

    def by_state(self, name, counts, **labels):
        for state in STATES:
            self.set(name, counts.get(state, 0), state=state, **labels)
        return self

    def devices(self, gpu_type="a100", **counts):
        return self.by_state("devices", counts, gpu_type=gpu_type)

    def mig(self, profile, **counts):
        kind = {"gpu_type": f"a100_{profile}", "mig_profile": profile}
        size = int(profile[0])
        slices = {state: lambda at, n=n: value_at(n, at) * size for state, n in counts.items()}
        return self.by_state("devices", counts, **kind).by_state("mig_slices", slices, **kind)

    def node(self, node, **counts):
        return self.by_state("node_devices", counts, node=node, gpu_type="a100")

    def host(self, node, host):
        return self.set("node_host_info", 1, node=node, host=host)

    def wanted(self, **counts):
        for cause in CAUSES:
            self.set("idle_wanted_cause_devices", counts.get(cause, 0), gpu_type="a100", cause=cause)
        return self

    def demand(self, devices, users=1, size="1", gpu_type="a100", mig_profile=""):
        kind = {"gpu_type": gpu_type, "mig_profile": mig_profile}
        for each in ("1", "2-4", "5-8", "9-64", "65+"):
            self.set("runnable_devices", devices if each == size else 0, job_size=each, **kind)
        return self.set("pending_users", users, **kind)

    def reservation(self, name, kind, start, **counts):
        self.set("reservation_start_timestamp_seconds", start, reservation=name, kind=kind)
        return self.by_state("reservation_devices", counts, reservation=name, gpu_type="a100")

    def maintenance(self, name, start, size, **counts):
        """`size` is how many devices it will hold, and `counts` those that it holds."""
        self.set("reservation_maintenance_devices", size or None, reservation=name, gpu_type="a100")
        return self.reservation(name, "maintenance", start, **counts)

    def out_of_service(self, node, state, reason="", when=1):
        self.node(node, unavailable=4)
        return self.set(
            "node_unavailable_info", when, node=node, scheduler_state=state, scheduler_reason=reason
        )

    def dcgm(self, activity, metric="DCGM_FI_DEV_GPU_UTIL", index="gpu", **labels):
        for number, value in enumerate(activity):
            self.series[selector(metric, {"job": "dcgm", "gpu": "0", index: str(number)} | labels)] = value
        return self

    def vanish(self, prefix, start, end=float("inf")):
        """Takes away the series whose selectors start with `prefix`, between two minutes."""
        for name, value in self.series.items():
            if name.startswith(prefix):
                self.series[name] = lambda at, value=value: None if start <= at < end else value_at(value, at)
        return self

    def die(self, start, end=float("inf")):
        self.series[selector("up", self.target)] = during(start, end, 0, 1)
        return self.vanish("hpc_gpu_", start, end)
