"""Running a monitor, and reading what it wrote."""

import json
from dataclasses import replace
from pathlib import Path

from simulated_logs import Traffic, write_log

import evenhand

STEADY = Traffic(segments=4, days=6, each_hour=8)
RISING = replace(STEADY, changes=3, changed_rate=0.3)
FLAGS = {"time": "time", "by": "segment", "score": "refused", "lower_is_better": True, "out": "out"}
TEXTS = {"time": "time", "by": "segment", "text": "answer", "prompt": "question", "scorers": "refusal", "out": "out"}
COMMAND = ("monitor", "log.jsonl", "--time", "time", "--by", "segment", "--out", "out")


def watch(records, fields=FLAGS, **options):
    return evenhand.monitor(write_log("log.jsonl", records), **fields | options)


def alerts(folder="out"):
    path = Path(folder, "alerts.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def told():
    return [(alert["kind"], alert["slice"], alert["rule"]) for alert in alerts()]


def found(report, rule=None, **tags):
    [finding] = [finding for finding in report.findings if (finding.rule, finding.slice) == (rule, tags)]
    return finding


def stored(folder="out"):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
