"""A stand-in, until `card` and `card --verify` call the folder."""

from pathlib import Path

from evenhand.card.examples import ExampleSource
from evenhand.jobs.monitor.folder import MonitorFolder
from evenhand.records import Report
from evenhand.spec import Spec


def judge_monitor(path: Path) -> Report:
    return MonitorFolder(path).evaluate(MonitorFolder(path).read_manifest()).report


def examples_in(path: Path, _: object) -> list[ExampleSource]:
    return list(MonitorFolder(path).evaluate(MonitorFolder(path).read_manifest()).examples)


def redraw_monitor(path: Path, rules_from: Spec | None = None) -> Report:
    folder = MonitorFolder(path)
    with folder.claimed():
        if rules_from:
            folder.write_manifest(folder.with_rules(folder.read_manifest(), rules_from))
        return folder.publish(*folder.evaluate(folder.read_manifest()))
