"""The queries that docs/deployment.md gives for a pair of exporters count each GPU once."""

import json
import re
import unittest

from installed import WORK, run
from support import ROOT

# The second exporter has the later poll, and began to count later. Both count 60 seconds a minute.
SERIES = {
    'hpc_gpu_devices{cluster="a",instance="1",state="free"}': "3x1500",
    'hpc_gpu_devices{cluster="a",instance="1",state="allocated"}': "1x1500",
    'hpc_gpu_devices{cluster="a",instance="2",state="free"}': "0x1500",
    'hpc_gpu_devices{cluster="a",instance="2",state="allocated"}': "4x1500",
    'hpc_gpu_source_last_success_timestamp_seconds{cluster="a",instance="1",source="nodes"}': "0+60x1500",
    'hpc_gpu_source_last_success_timestamp_seconds{cluster="a",instance="2",source="nodes"}': "5+60x1500",
    'hpc_gpu_device_seconds_total{cluster="a",instance="1"}': "900000+60x1500",
    'hpc_gpu_device_seconds_total{cluster="a",instance="2"}': "0+60x1500",
}
EXPECTED = [
    {'{cluster="a",state="free"}': 0, '{cluster="a",state="allocated"}': 4},
    {'{cluster="a"}': 86400},
]


class Pair(unittest.TestCase):
    def test_documented_queries(self):
        (block,) = re.findall(r"```promql\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
        checks = [
            {
                "expr": f"round({query})",
                "eval_time": "25h",
                "exp_samples": [{"labels": labels, "value": value} for labels, value in samples.items()],
            }
            for query, samples in zip(block.split("\n\n"), EXPECTED, strict=True)
        ]
        inputs = [{"series": series, "values": values} for series, values in SERIES.items()]
        test = {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}
        (WORK / "pair.yml").write_text(json.dumps({"tests": [test]}))
        run("promtool", "test", "rules", WORK / "pair.yml")
