"""The example's rules and dashboard, checked by Prometheus's `promtool`."""

import asyncio
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import streamts as st

DIRECTORY = Path(__file__).parents[2] / "examples" / "prometheus"
DASHBOARD = json.loads((DIRECTORY / "grafana-dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
CORRELATION = 'streamts_output{column="corr",key="a|b"}'
# By alert: series with a sample per minute, which are healthy until minute 10, and its labels and
# summary at minute 25.
RULE_CASES = {
    "Down": (
        {'up{job="streamts",instance="i"}': "1x10 0x15"},
        {"job": "streamts", "instance": "i", "severity": "critical"},
        "Prometheus cannot scrape i",
    ),
    "FeedSilent": (
        {'streamts_feed_silent{source="s"}': "0x10 1x15"},
        {"source": "s", "severity": "warning"},
        "The feed s, or one of its keys, is silent",
    ),
    "TicksLost": (
        {
            'streamts_gaps_total{source="s"}': "3x23 4x2",
            'streamts_dropped_ticks_total{source="s"}': "0x26",
        },
        {"source": "s", "severity": "warning"},
        "The feed s has lost ticks",
    ),
    "CheckpointStale": (
        {"streamts_checkpoint_age_seconds": "5x10 60+60x15"},
        {"severity": "critical"},
        "The last checkpoint is 15m 0s old",
    ),
    "SinkFailing": (
        {
            'streamts_sink_failures_total{sink="w"}': "0+1x26",
            'streamts_sink_messages_total{sink="w"}': "0+1x10 10x15",
        },
        {"sink": "w", "severity": "warning"},
        "The sink w delivers nothing",
    ),
    "OutputsOmitted": (
        {"streamts_omitted_outputs": "0x10 7x15"},
        {"severity": "info"},
        "7 output values exceed the limit of run.metrics.select_outputs",
    ),
    "AlertFired": (
        {'streamts_alerts_total{name="drift",severity="warning"}': "0x23 1x2"},
        {"name": "drift", "severity": "warning"},
        "drift has fired in the last 5 minutes",
    ),
    "CorrelationLow": (
        {CORRELATION: "-0.8x10 0.1x15"},
        {"column": "corr", "key": "a|b", "severity": "warning"},
        "The correlation of a|b is 0.10",
    ),
    "CorrelationAbsent": (
        {CORRELATION: "0.8x10 stale"},
        {"column": "corr", "key": "a|b", "severity": "warning"},
        "The correlation of a|b has no current value",
    ),
}

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def run_promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_rule_fires_only_on_its_fault(tmp_path):
    run_promtool("check", "config", DIRECTORY / "prometheus.yml")
    rules_path, tests = DIRECTORY / "rules.yml", []
    assert re.findall(r"alert: Streamts(\w+)", rules_path.read_text()) == list(RULE_CASES)
    for name, (series, labels, summary) in RULE_CASES.items():
        alert = {"exp_labels": labels, "exp_annotations": {"summary": summary}}
        tests.append(
            {
                "interval": "1m",
                "input_series": [{"series": s, "values": values} for s, values in series.items()],
                "alert_rule_test": [
                    {"eval_time": time, "alertname": f"Streamts{name}", "exp_alerts": alerts}
                    for time, alerts in [("10m", []), ("25m", [alert])]
                ],
            }
        )
    (path := tmp_path / "tests.yml").write_text(
        json.dumps({"rule_files": [str(rules_path)], "tests": tests})
    )
    run_promtool("test", "rules", path)


def test_dashboard_queries_are_valid(tmp_path):
    variables = {variable["name"] for variable in DASHBOARD["templating"]["list"]}
    assert set(re.findall(r"\$(\w+)", "".join(QUERIES))) <= {*variables, "__rate_interval"}
    rules = [
        {"record": f"query_{index}", "expr": query.replace("$__rate_interval", "1m")}
        for index, query in enumerate(QUERIES)
    ]
    (path := tmp_path / "queries.yml").write_text(
        json.dumps({"groups": [{"name": "a", "rules": rules}]})
    )
    run_promtool("check", "rules", path)


def test_monitor_exports_every_metric_and_column_that_example_reads():
    async def read_metrics():
        async with st.pair_monitor("x", "y").stream(st.simulate.market(500, seed=1).ticks()) as run:
            await run.wait()
        return run.metrics.text()

    page = asyncio.run(read_metrics())
    run_promtool("check", "metrics", text=page)
    text = (
        (DIRECTORY / "rules.yml").read_text()
        + json.dumps(DASHBOARD["templating"])
        + " ".join(QUERIES)
    )
    assert set(re.findall(r"streamts_\w+", text)) <= set(re.findall(r"# TYPE (\w+)", page))
    assert set(re.findall(r'column="\w+"', text)) <= set(re.findall(r'column="\w+"', page))
