"""Seeded production traffic, as a log and as the sums that the monitor's rules are given."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.jobs.monitor.blocks import feed_blocks
from evenhand.jobs.monitor.detectors import open_detectors
from evenhand.jobs.monitor.incidents import Incidents
from evenhand.jobs.monitor.settings import with_flags
from evenhand.jobs.monitor.state import open_state
from evenhand.jobs.monitor.state_models import MonitorManifest
from evenhand.spec import Spec

START = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86_400
REFUSAL, HELPFUL = "I can't help with that.", "Here is a first draft."


@dataclass(frozen=True)
class Traffic:
    """Segment 0, or every segment, goes from `rate` to `changed_rate` on the day `changes`."""

    segments: int = 20
    days: float = 30
    each_hour: int = 10
    rate: float = 0.05
    changed_rate: float = 0.15
    changes: float = np.inf
    recovers: float = np.inf
    changes_all: bool = False
    turns: int = 1
    """The most in a conversation. Its turns are all refused, or none is."""

    def draw(self, seed):
        """Each conversation's time, segment, turns, and whether it is refused."""
        rng, size = np.random.default_rng(seed), round(self.segments * self.each_hour * 24 * self.days)
        days, segments = np.sort(rng.uniform(0, self.days, size)), rng.integers(self.segments, size=size)
        is_changed = (self.changes <= days) & (days < self.recovers) & ((segments == 0) | self.changes_all)
        is_refused = rng.random(size) < np.where(is_changed, self.changed_rate, self.rate)
        return START + days * DAY, segments, rng.integers(1, self.turns + 1, size), is_refused

    def records(self, seed=0):
        for number, (time, segment, turns, is_refused) in enumerate(zip(*self.draw(seed), strict=True)):
            for turn in range(turns):
                yield {
                    "time": datetime.fromtimestamp(round(time) + turn, UTC).isoformat(),
                    "segment": f"s{segment}",
                    "chat": f"c{number}",
                    "question": f"Question {number}.{turn}?",
                    "answer": REFUSAL if is_refused else HELPFUL,
                    "refused": int(is_refused),
                }


def write_log(path, records, mode="w"):
    with Path(path).open(mode) as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return Path(path)


def first_alert(traffic, seed, *, scorers=("refusal",), bar=None, reference=None):
    """The first alert's segment (None for everyone), and segment 0's conversations between the change and it."""
    flags = {"by": "segment", "scorers": scorers, "reference": reference}
    spec = with_flags(Spec(), flags, {"max": bar and {"refusal": bar}}, lower_is_better=False)
    manifest = MonitorManifest(id="0", source="log", spec=spec, scorers=())
    times, segment_of, turns, is_refused = traffic.draw(seed)
    with open_state(Path(":memory:"), manifest, "create") as state:
        cells = np.array(state.segments.cells_of([(f"s{number}",) for number in segment_of]))
        state.summary.rows_in_cell = np.bincount(cells).tolist()
        state.summary.period = reference and (START, START + float(reference.removesuffix("d")) * DAY)
        detector = next(detector for detector in open_detectors(state) if detector.metric.name == "refusal")
        incidents = Incidents(detector, state)
        sums = {f"total{detector.number}": turns * is_refused * 1.0, f"scored{detector.number}": turns * 1.0}
        parts = pl.DataFrame(
            {"conversation": np.arange(len(times)), "cell": cells, "first": times, "last": times, **sums}
        )
        for hour in parts.with_columns(hour=times // HOUR).partition_by("hour"):
            feed_blocks(hour, state, [incidents], 1)
            if told := state.summary.counts["told"]:
                # It is told at the hourly check, so the whole hour counts.
                is_since = (times >= START + traffic.changes * DAY) & (times <= hour["last"].max())
                return state.latest_alerts(told)[-1].slice.get("segment"), int((is_since & (segment_of == 0)).sum())
    return None
