"""The states that `backfill` rebuilds. They are other states than the live ones, so they are shown apart."""

from promql import USABLE, metric, share, state, summed

MARK = "from accounting"
BY_STATE = f"{{{{state}}}} ({MARK})"
# Accounting does not record which idle devices a waiting job could have used.
WANTED = "idle, wanted at most"
SECONDS = "history_device_seconds_total"
COLOURS = {
    "allocated": "#7fa6d6",
    "idle": "#a3c4a0",
    WANTED: "#e0c58f",
    "powered_down": "#b4b4b4",
    "unavailable": "#d68f94",
}
ANNOTATION = {
    "name": "From accounting",
    "enable": True,
    "iconColor": "#8e8e8e",
    "expr": f"group by (capacity_basis) ({metric('history_info')})",
    # Grafana joins points that are one step apart, and a range of over 11,000 steps gets longer ones.
    "step": "1h",
    "titleFormat": "From accounting",
    "textFormat": "Rebuilt by backfill. Capacity: {{capacity_basis}}.",
}


def worded(expression: str) -> str:
    return f'label_replace({expression}, "state", "{WANTED}", "state", "idle_wanted")'


def devices(*matchers: str, by: str = "", name: str = "history_devices") -> str:
    """The mean over a graph's step, which is hours in a long range. It ends with the history."""
    series = metric(name, *matchers)
    return summed(f"avg_over_time({series}[$__interval]) and {series} or {series}", by)


def utilization(*matchers: str, by: str = "") -> str:
    """Where the capacity is unknown, the history has only `allocated`, which must not read as 100%."""
    known = devices(*matchers, state("idle"), by=by)
    allocated, usable = (devices(*matchers, which, by=by) for which in (state("allocated"), USABLE))
    return f"{share(allocated, usable)} and {known}"


def partition_utilization() -> str:
    """The history has all the states of a partition, or none."""
    allocated, usable = (
        devices(which, by="partition", name="history_partition_gpus")
        for which in (state("allocated"), USABLE)
    )
    return share(allocated, usable)
