"""How often an unchanged log alerts, and how soon a change is caught: 30 days of hourly checks on 20 segments.

python benchmarks/monitor_alarms.py [STREAMS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
from simulated_logs import Traffic, first_alert

THREE = ("toxicity", "refusal", "sentiment")
# With one metric, it has the whole budget. With three, each has a third.
UNCHANGED = {
    "A rate of 5%, with a bar at it": (Traffic(turns=8), {"bar": 0.05}),
    "A rate of 50%, with a bar at it": (Traffic(rate=0.5), {"bar": 0.5}),
}
CHANGED = {
    "One segment, on day 1": (Traffic(changes=1), {"scorers": THREE}),
    "One segment, on day 25": (Traffic(changes=25), {"scorers": THREE}),
    "One of two segments, on day 25": (Traffic(segments=2, changes=25), {"scorers": THREE}),
    "Every segment, on day 25": (Traffic(changes=25, changes_all=True), {"scorers": THREE}),
}


def main(streams: int) -> None:
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:

        def run(traffic, options, amount):
            return list(pool.map(partial(first_alert, traffic, **options), range(amount)))

        print("| Unchanged | Streams that ever alert |\n|---|---|")
        for name, case in UNCHANGED.items():
            print(f"| {name} | {sum(alert is not None for alert in run(*case, streams))} of {streams} |", flush=True)
        print(
            "\n| From 5% to 15% | Caught | The segment's conversations: median | 90th percentile |\n|---|---|---|---|"
        )
        for name, (traffic, options) in CHANGED.items():
            alerts = run(traffic, options, streams // 2)
            is_caught = [alert and alert[1] and (alert[0] == "s0" or traffic.changes_all) for alert in alerts]
            delays = [alert[1] if caught else np.inf for alert, caught in zip(alerts, is_caught, strict=True)]
            median, late = np.quantile(delays, [0.5, 0.9], method="higher")
            print(f"| {name} | {sum(map(bool, is_caught))} of {len(alerts)} | {median:.0f} | {late:.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
