"""Time and memory of `evenhand slices`, and its time beside Fairlearn's MetricFrame with intervals.

python benchmarks/slices_speed.py [--skip-fairlearn]
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

GROUPS = {"language": ["en", "es", "fr", "hi", "sw"], "age": ["young", "adult", "older", "oldest"], "sex": ["F", "M"]}
COMMANDS = {
    "a rate, with a bar": ["--score", "correct", "--min", "0.8"],
    "a rate, with a bar and gaps": ["--score", "correct", "--min", "0.8", "--max-gap", "0.05"],
    "a latency, with a bar and gaps": ["--score", "latency", "--max", "500", "--max-gap", "20"],
}


def write_results(path, rows):
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    groups = {name: pl.Series(values).gather(rng.integers(len(values), size=rows)) for name, values in GROUPS.items()}
    scores = {"correct": (rng.random(rows) < 0.9).astype(np.int64), "latency": rng.lognormal(5, 0.5, rows)}
    pl.DataFrame(groups | scores).write_parquet(path)


def whole_command(path, flags):
    """The median of three runs in seconds, and the peak memory in MB."""
    by = [word for name in GROUPS for word in ("--by", name)]
    command = [sys.executable, "-m", "evenhand", "slices", path, *by, *flags, "--out", path.with_suffix("")]
    times, peak = [], 0
    for _ in range(3):
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert os.waitstatus_to_exitcode(status) in (0, 1)
        times.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss / 1024)
    return median(times), peak


def beside_fairlearn(path):
    import pandas as pd
    import polars as pl
    from fairlearn.metrics import MetricFrame, selection_rate

    import evenhand

    data = pd.DataFrame(pl.read_parquet(path).to_dict(as_series=False))
    evenhand.slices(data.head(100), list(GROUPS), "correct")
    start = time.perf_counter()
    evenhand.slices(data, list(GROUPS), "correct", min=0.8)
    ours, start = time.perf_counter() - start, time.perf_counter()
    inputs = {"y_true": data.correct, "y_pred": data.correct, "sensitive_features": data[list(GROUPS)]}
    MetricFrame(metrics=selection_rate, **inputs, n_boot=200, ci_quantiles=[0.025, 0.975], random_state=0)
    theirs = time.perf_counter() - start
    print(f"100,000 rows of pandas, in one process: {ours:.2f} s, Fairlearn {theirs:.0f} s ({theirs / ours:.0f} times)")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000, 10_000_000):
            path = Path(folder) / f"{rows}.parquet"
            # In another process, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
                pool.submit(write_results, path, rows).result()
            for name, flags in COMMANDS.items():
                seconds, megabytes = whole_command(path, flags)
                print(f"{rows:,} rows, {name}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
        if "--skip-fairlearn" not in sys.argv:
            beside_fairlearn(Path(folder) / "100000.parquet")


if __name__ == "__main__":
    main()
