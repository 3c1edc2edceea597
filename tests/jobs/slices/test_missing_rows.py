"""A table that lacks a group's rows, which its baseline has, earns no pass."""

import json
import random
from pathlib import Path

import polars as pl
import pytest

import evenhand
from evenhand.jobs.folder import Changes, open_folder

ROWS = pl.DataFrame([{"id": at, "g": "abc"[at % 3], "h": "xy"[at // 3 % 2], "ok": 1} for at in range(600)])
G, ID = pl.col("g"), pl.col("id")


def lost(new, old=ROWS, by="g", **options):
    report = evenhand.slices(new, by, "ok", baseline=old, id="id", **options)
    found = [(f.slice, f.failed) for f in report.findings if "have no answer" in (f.reason or "")]
    assert report.verdict == ("inconclusive" if found else "pass")
    return found


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [
        (G == "c", [({"g": "c"}, 200)]),
        ((G == "c") & (ID < 63), [({"g": "c"}, 21)]),
        ((G == "c") & (ID < 60), []),
        (ID < 300, []),
    ],
)
def test_a_group_may_lack_a_tenth_of_its_rows(dropped, expected):
    assert lost(ROWS.filter(~dropped)) == expected


def test_a_random_sample_is_no_loss():
    for seed in range(5):
        kept = random.Random(seed).sample(range(600), 540)
        assert lost(ROWS.filter(ID.is_in(kept)), by=["g", "h"]) == []


def test_a_whole_group_is_missed_in_a_small_sample_too():
    assert lost(ROWS.filter((G != "c") & (ID < 102)), min=0.5) == [({"g": "c"}, 200)]


def test_an_intersection():
    old = pl.DataFrame([{"id": at, "g": at % 2, "h": at // 2 % 2, "ok": 1} for at in range(2000)])
    old = old.filter((pl.col("g") + pl.col("h") < 2) | (ID < 160))  # 40 rows of each group's 540
    assert lost(old.filter(pl.col("g") + pl.col("h") < 2), old, ["g", "h"]) == [({"g": "1", "h": "1"}, 40)]


def test_a_baseline_without_groups_cannot_show_whose_rows_are_gone():
    assert lost(ROWS.filter(G != "c"), ROWS.drop("g")) == [({}, 200)]
    assert lost(ROWS.filter(ID > 2), ROWS.drop("g")) == []


def test_stored_folders_and_their_cards():
    evenhand.slices(ROWS, "g", "ok", id="id", min=0.5, out="old")
    assert lost(ROWS.filter(G != "c"), "old", out="new") == [({"g": "c"}, 200)]
    assert open_folder(Path("new")).redraw(Changes()).verdict == "inconclusive"
    assert json.loads(Path("new/report.json").read_text())["verdict"] == "inconclusive"
    assert "g = c" in Path("new/card.html").read_text()
    assert lost(ROWS.filter(G != "c"), ROWS.drop("g"), out="unknown") == [({}, 200)]
