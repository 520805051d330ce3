"""What a panel says when the exporter withholds its series."""

import pathlib
import re

from panels import Json, stat, when_empty
from promql import withheld

# The reference is generated from the exporter's catalogue, and its fourth column says what a family reveals.
REFERENCE = (pathlib.Path(__file__).parents[2] / "docs/metrics.md").read_text()
REVEALS = {
    family: set(re.findall(r"\w+", subjects))
    for family, subjects in re.findall(r"(?m)^\| `(hpc_gpu_\w+)` \|[^|]*\|[^|]*\|([^|]*)\|", REFERENCE)
}

PANEL = stat(
    "Withheld",
    "The scheduler may hide these from its users, so the exporter serves them only with a password or a client"
    " certificate. Give Prometheus one, or start the exporter with --web.ignore-private-data.",
    "group by (detail) (" + withheld('detail!="open"') + ")",
    label="detail",
    noValue="-",
    mappings=[{"type": "value", "options": {"1": {"text": "withheld", "color": "orange"}}}],
)


def subjects(query: str) -> set[str]:
    # The recorded series that panels use are all made from the job families.
    families = re.findall(r"hpc_gpu_\w+", re.sub(r"\w+:hpc_gpu_\w+", "hpc_gpu_job_node_devices", query))
    return {subject for family in families for subject in REVEALS.get(family.removesuffix("_bucket"), ())}


def explained(panel: Json) -> Json:
    """The panel, which names what has to be served for it to show anything."""
    needs = set().union(*(subjects(target["expr"]) for target in panel["targets"]))
    if not needs:
        return panel
    usual = panel["fieldConfig"]["defaults"].get("noValue", "No data").rstrip(".")
    if usual == "unknown":
        # A single figure has room for no more.
        return when_empty("unknown or withheld", panel)
    return when_empty(f"{usual}. The exporter may withhold {', '.join(sorted(needs))}: see Withheld.", panel)
