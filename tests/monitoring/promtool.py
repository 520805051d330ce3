"""Runs `promtool test rules` of Prometheus 2 and 3 on tests that are built in Python."""

import json
import pathlib
import re
import subprocess
import tempfile

ROOT = pathlib.Path(__file__).resolve().parents[2]
STEP_MINUTES = 5
PROMTOOLS = ("promtool2", "promtool")
RULE_FILES = [ROOT / "alerts/hpc-gpu.rules.yml", ROOT / "alerts/hpc-gpu-jobs.rules.yml"]


def alerts(path):
    """The severity and summary of each alert in a file, and the last line of its description."""
    pattern = r"- alert: (\w+).*?severity: (\w+).*?summary: ([^\n]+).*?\n +([^\n]+)\n +runbook:"
    return {name: rest for name, *rest in re.findall(pattern, path.read_text(), re.DOTALL)}


def selector(name, labels):
    return name + "{" + ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items() if value) + "}"


def input_series(series, minutes):
    """`series` maps a selector to a number, or to a function from the minute to a number or None."""
    inputs = []
    for name, value in series.items():
        values = [value(at) if callable(value) else value for at in range(0, minutes + 1, STEP_MINUTES)]
        text = " ".join("stale" if value is None else str(value) for value in values)
        inputs.append({"series": name, "values": text})
    return inputs


def check(case, test, rule_files=(), step=f"{STEP_MINUTES}m"):
    """Fails the unittest `case` unless both versions pass `test`."""
    groups = [name for path in rule_files for name in re.findall(r"- name: (\S+)", path.read_text())]
    tests = {
        "rule_files": list(map(str, rule_files)),
        "group_eval_order": groups,
        "evaluation_interval": step,
        "tests": [{"interval": step, **test}],
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
        json.dump(tests, file)
        file.flush()
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        runs = [subprocess.Popen([name, "test", "rules", file.name], **output) for name in PROMTOOLS]
        for run, text in [(run, run.communicate()[0]) for run in runs]:
            case.assertEqual(run.returncode, 0, f"{run.args[0]}: {text}")
