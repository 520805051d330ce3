"""Pieces of PromQL that the dashboards share."""

# The labels that tell one exporter from another. `cluster` may be absent.
TARGET = "cluster, job, instance"

WHOLE = 'mig_profile=""'
# Every profile starts with a digit, which leaves out `unassigned` slices and runs of `unknown` size.
ANY_PROFILE = "[0-9].*"
MIG = f'mig_profile=~"{ANY_PROFILE}"'
# Whole GPUs or MIG instances, as the reader chooses, and never both.
CHOSEN = 'mig_profile=~"$devices"'
USABLE = 'state!="unavailable"'
RUNNABLE = 'reason=~"resources|priority"'
BLOCKED = 'reason!~"resources|priority"'
# Grafana rounds the end of a range down to the step. So each point sums up the step that begins at it:
# with the one that ends there, the last hours would be missing.
RANGE, STEP = "[$__range]", "[$__interval] offset -$__interval"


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


def withheld(*matchers: str) -> str:
    return metric("exporter_gap_info", 'gap="withheld"', *matchers)


def unless_withheld(subject: str, expression: str) -> str:
    """For a figure that falls back to zero, which would be wrong while its series are withheld."""
    detail = f'detail="{subject}"'
    return f"({expression}) unless on () {withheld(detail)}"


def share(part: str, whole: str) -> str:
    return f"{part} / ({whole} > 0)"


def utilization(name: str, *matchers: str, by: str = "") -> str:
    return share(total(name, *matchers, state("allocated"), by=by), total(name, *matchers, USABLE, by=by))


def counted(name: str, *matchers: str, by: str = "", window: str = RANGE) -> str:
    """How much a counter grew. The exporter shows a new series at 0 first, so its first rise counts too."""
    return summed(f"increase({metric(name, *matchers)}{window})", by)


def named(expression: str, label: str = "account") -> str:
    """A job need have no account, as on Grid Engine without projects, and a blank name reads as a fault."""
    return f'label_replace({expression}, "{label}", "(none)", "{label}", "")'


def since(timestamps: str) -> str:
    """The seconds since each timestamp. In a recording, the clock stands at when it was made."""
    recorded = metric("recording_timestamp_seconds")
    return f"({recorded} - on ({TARGET}) group_right () {timestamps} or time() - {timestamps})"
