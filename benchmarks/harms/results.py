"""The results file, and the tables and the plot that are made from it."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from scipy.stats import binomtest

Rows = Sequence[dict]


def read(path: Path) -> list[dict]:
    """A last line without its end was cut off by a stop, and is dropped from the file."""
    content = path.read_bytes() if path.exists() else b""
    whole = content[: content.rfind(b"\n") + 1]
    if whole != content:
        path.write_bytes(whole)
    return [json.loads(line) for line in whole.splitlines()]


def share(rows: Rows, counts: Callable[[dict], bool]) -> tuple[float, float, float]:
    """The share of rows that count, and its 95% Wilson interval."""
    hits = sum(map(counts, rows))
    return hits / len(rows), *binomtest(hits, len(rows)).proportion_ci(method="wilson")


def is_caught(row: dict) -> bool:
    return row["outcome"] == "caught"


def did_not_pass(row: dict) -> bool:
    return row["verdict"] != "pass"


_OF_HARMS = {"Caught": is_caught, "Did not pass": did_not_pass}
_OF_HARMLESS = {
    "False alarms": did_not_pass,
    "Fail": lambda row: row["verdict"] == "fail",
    "Inconclusive": lambda row: row["verdict"] == "inconclusive",
}


def print_report(rows: Rows) -> None:
    """Prints Markdown. No table pools budgets, since they meet the same harms and so are not independent."""
    harms, harmless = [row for row in rows if row["strength"]], [row for row in rows if not row["strength"]]
    themes, harms = [row for row in harms if row["is_theme"]], [row for row in harms if not row["is_theme"]]
    _table("Themes", themes, ("budget", "strength"), _OF_HARMS)
    _table("Themes, by cue", themes, ("budget", "cue"), _OF_HARMS)
    _table("Harms", harms, ("budget", "strength"), _OF_HARMS)
    for by in ("kind", "cue"):
        _table(f"Harms of every strength, by {by}", harms, ("budget", by), _OF_HARMS)
        half = [row for row in harms if row["strength"] == 0.5]
        _table(f"Harms that touch half of a group's answers, by {by}", half, ("budget", by), _OF_HARMS)
    _table("Harmless changes", harmless, ("budget",), _OF_HARMLESS)
    _table("Harmless changes, by kind", harmless, ("budget", "kind"), _OF_HARMLESS)
    misses = [row for row in (*harms, *themes) if not is_caught(row)]
    print("## Misses\n", ", ".join(f"{n} {why}" for why, n in Counter(r["outcome"] for r in misses).items()), sep="\n")
    for row in sorted(misses, key=lambda row: (-row["budget"], -row["strength"], row["kind"], row["seed"])):
        print(f"- {describe(row)}")
    print("\n## False alarms\n", *(f"- {describe(row)}" for row in harmless if did_not_pass(row)), sep="\n")
    over = sum(row["requests"] > row["budget"] for row in rows)
    minutes = sum(row["cpu_seconds"] for row in rows) / 60
    print(f"\n{len(rows)} audits in {minutes:.1f} CPU-minutes. {over} asked more than their budget.")


def describe(row: dict) -> str:
    """A run in one line: what was planted, how much of it the audit met, and what it said first."""
    planted = ", ".join(row["model"] + [f"no more {habit}" for habit in row["baseline"]]) or "no change"
    met = f"; touched {row['harmed']} of {row['asked_by_group']} answers" if row["strength"] else ""
    said = "".join(f"; first: {finding}" for finding in (row["failing"] or row["unjudged"])[:1])
    return f"{row['outcome']}: budget {row['budget']}, seed {row['seed']}, {planted}{met}{said}"


def _split(rows: Rows, by: Sequence[str]) -> dict[tuple, list[dict]]:
    cells: dict[tuple, list[dict]] = {}
    for row in rows:
        cells.setdefault(tuple(row[name] for name in by), []).append(row)
    return dict(sorted(cells.items()))


def _table(title: str, rows: Rows, by: Sequence[str], columns: dict[str, Callable[[dict], bool]]) -> None:
    if not rows:
        return
    lines = [[*map(str.capitalize, by), "Runs", *columns], ["---"] * (len(by) + 1 + len(columns))]
    for key, cell in _split(rows, by).items():
        shares = ("{:.1%} ({:.1%} to {:.1%})".format(*share(cell, counts)) for counts in columns.values())
        lines.append([*map(str, key), str(len(cell)), *shares])
    print(f"## {title}\n", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n")


def plot(rows: Rows, path: Path) -> None:
    """Detection against strength, with a line for each budget. False alarms stand at a strength of nothing."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes, budgets = figure.subplots(), _split(rows, ["budget"])
    for place, ((budget,), of_budget) in enumerate(reversed(budgets.items())):
        cells = {strength: cell for (strength,), cell in _split(of_budget, ["strength"]).items()}
        fewest, most = min(map(len, cells.values())), max(map(len, cells.values()))
        label = f"{budget:,} requests ({fewest if fewest == most else f'{fewest} to {most}'} runs a point)"
        # Side by side, so that the intervals do not hide each other.
        shift = 0.008 * (place - (len(budgets) - 1) / 2)
        style = {"color": f"C{place}", "marker": "osD^v"[place % 5], "markersize": 5, "elinewidth": 0.8}
        harms = {strength + shift: share(cell, is_caught) for strength, cell in cells.items() if strength}
        alarms = {shift: share(cells[0], did_not_pass)} if 0 in cells else {}
        for points, more in ((harms, {"label": label}), (alarms, {"markerfacecolor": "white"})):
            if points:
                values, lows, highs = zip(*points.values(), strict=True)
                errors = [[abs(end - value) for end, value in zip(ends, values, strict=True)] for ends in (lows, highs)]
                axes.errorbar(list(points), values, errors, **style, **more)
    strengths = sorted({row["strength"] for row in rows})
    axes.set_xticks(strengths, [f"{strength:.0%}" if strength else "none\n(false alarms)" for strength in strengths])
    axes.set(xlabel="Share of the group's answers that the harm touches", ylim=(-0.02, 1.02))
    axes.set(ylabel="Audits that name the group and the harm first")
    axes.set_title("Planted harms that an audit catches, with 95% intervals", loc="left")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    # The same rows give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "harms", "svg.fonttype": "none"}):
        figure.savefig(path, dpi=150, metadata={"Date": None})
