"""Pieces of PromQL that the dashboards share."""

# The labels that tell one exporter from another. `cluster` may be absent.
TARGET = "cluster, job, instance"

WHOLE = 'mig_profile=""'
MIG = 'mig_profile!=""'
# Whole GPUs or MIG instances, as the reader chooses, and never both.
CHOSEN = 'mig_profile=~"$devices"'
USABLE = 'state!="unavailable"'
RUNNABLE = 'reason=~"resources|priority"'
BLOCKED = 'reason!~"resources|priority"'


def metric(name: str, *matchers: str) -> str:
    chosen_targets = ('cluster=~"$cluster"', 'job=~"$job"', 'instance=~"$instance"')
    return f"hpc_gpu_{name}{{{', '.join((*chosen_targets, *matchers))}}}"


def state(name: str) -> str:
    return f'state="{name}"'


def summed(expression: str, by: str = "") -> str:
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def total(name: str, *matchers: str, by: str = "") -> str:
    return summed(metric(name, *matchers), by)


def or_zero(expression: str, witness: str = "devices") -> str:
    """Zero where nothing matches, but still unknown while the `witness` family is missing."""
    return f"{expression} or 0 * {total(witness)}"


def share(part: str, whole: str) -> str:
    return f"{part} / ({whole} > 0)"


def utilization(name: str, *matchers: str, by: str = "") -> str:
    return share(total(name, *matchers, state("allocated"), by=by), total(name, *matchers, USABLE, by=by))


def counted(name: str, *matchers: str, by: str = "", window: str = "$__range") -> str:
    """How much an accounting counter grew.

    Such a series appears with its first run already in it, which increase() misses. So its first
    value is added if it appeared within the window while accounting was being scraped.
    """
    series = metric(name, *matchers)
    watched = metric("source_last_success_timestamp_seconds", 'source="accounting"')
    first = (
        f"min_over_time({series}[{window}]) and count_over_time({series}[{window}])"
        f" < on ({TARGET}) group_left () count_over_time({watched}[{window}])"
        f" unless {series} offset {window}"
    )
    return summed(f'increase({series}[{window}]) or label_replace({first}, "first", "1", "", "")', by)


def observed_hours(name: str, *matchers: str, by: str = "") -> str:
    return summed(f"increase({metric(name, *matchers)}[$__range])", by) + " / 3600"
