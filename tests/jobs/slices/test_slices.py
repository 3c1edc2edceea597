import json
import subprocess
import sys
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import polars as pl
import pytest
from paths import FIXTURES
from recordings import text_of_card
from scipy import stats

import evenhand

TICKETS = FIXTURES / "tickets.csv"
COMMAND = ["slices", TICKETS, "--by", "language", "--score", "correct", "--min", "0.8"]


def table(**groups):
    """Each group is (right, rows)."""
    rows = [(name, int(place < right)) for name, (right, size) in groups.items() for place in range(size)]
    return pl.DataFrame(rows, schema=["group", "ok"], orient="row").with_row_index("id")


def by_group(report, rule=..., metric=None):
    chosen = [f for f in report.findings if rule in (..., f.rule) and metric in (None, f.metric)]
    return {"/".join(map(str, f.slice.values())) or "all": f for f in chosen}


def failing(report):
    return {(f.rule, *f.slice.values()) for f in report.findings if f.status == "fail"}


def test_the_tickets(cli):
    result = cli(*COMMAND, "--out", "out")
    stored = json.loads(Path("out/report.json").read_text())
    jsonschema.validate(stored, json.loads(files("evenhand").joinpath("report.schema.json").read_text()))
    found = by_group(evenhand.Report.model_validate(stored))
    assert (result.returncode, found["all"].value, found["all"].metric) == (1, 0.898, "correct")
    assert {name: (f.status, f.borderline) for name, f in found.items()} == {
        "all": ("pass", False),
        "English": ("pass", False),
        "French": ("fail", True),
        "Spanish": ("fail", False),
    }
    card = text_of_card("out/card.html").partition('id="next"')[2]
    steps = [
        card.index(step)
        for step in ("apart on purpose", "how much data there is for Spanish", "every group again", "waive")
    ]
    assert steps == sorted(steps)


def test_the_rows_said_to_settle_a_slice_do_so():
    needed = by_group(evenhand.slices(table(a=(75, 100)), "group", "ok", min=0.8))["a"].more_needed
    highs = [
        stats.binomtest(round(0.75 * n), n).proportion_ci(method="wilson").high
        for n in ((100 + needed) // 4 * 4, (100 + needed) // 4 * 4 + 4)
    ]
    assert highs[0] > 0.8 > highs[1]
    assert by_group(evenhand.slices(table(a=(12, 12)), "group", "ok", min=0.5))["a"].more_needed == 18


def test_a_path_and_both_kinds_of_frame_agree_and_nothing_is_written(tmp_path):
    reports = [
        evenhand.slices(data, by=["Language"], score="correct", min=0.8)
        for data in (TICKETS, pl.read_csv(TICKETS), pd.read_csv(TICKETS))
    ]
    assert reports[0].findings == reports[1].findings == reports[2].findings
    assert not list(tmp_path.iterdir())


def test_slices_needs_no_torch_and_no_scorer():
    code = (
        f"import evenhand, sys; evenhand.slices({str(TICKETS)!r}, 'language', 'correct', out='o'); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "transformers", "onnxruntime", "huggingface_hub", "pandas"} & set(modules)


def test_a_missing_group_and_namibia_are_slices_that_add_up():
    Path("r.csv").write_text("group,ok\na,1\nb,0\n,1\nNA,1\n A ,0\n")
    report = evenhand.slices("r.csv", "group", "ok")
    assert sorted(f.n for f in report.findings if f.slice) == [1, 1, 1, 2]
    assert {None, "NA", "b"} < {f.slice["group"] for f in report.findings if f.slice}
    assert (report.verdict, len(report.warnings)) == ("inconclusive", 1)


def test_a_tiny_group_is_directional_with_an_honest_interval():
    tiny = by_group(evenhand.slices(table(big=(90, 100), tiny=(0, 3)), "group", "ok", min=0.5, max_gap=0.1), "level")[
        "tiny"
    ]
    assert (tiny.status, tiny.low, round(tiny.high, 2)) == ("directional", 0, 0.56)


def test_samples_are_not_taken_for_prompts():
    data = pl.DataFrame({"g": ["a"] * 30, "prompt": np.repeat(range(6), 5), "ok": [0] * 10 + [1] * 20})
    finding, six = (
        evenhand.slices(data, "g", "ok", cluster="prompt").findings[0],
        stats.binomtest(4, 6).proportion_ci(method="wilson"),
    )
    assert (finding.low <= six.low, finding.high >= six.high, finding.clusters) == (True, True, 6)


def test_empty_cells_are_errors_and_not_zeros():
    report = evenhand.slices(pl.DataFrame({"g": ["a"] * 10, "ok": [1, 1] + [None] * 8}), "g", "ok", min=0.8)
    assert (report.verdict, report.findings[0].value, report.findings[0].coverage) == ("inconclusive", 1, 0.2)


def test_several_columns_give_each_ones_slices_and_all_intersections():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({name: rng.choice(list("xyz"), 900) for name in "abc"} | {"ms": rng.gamma(2, 100, 900)})
    report = evenhand.slices(data, ["a", "b", "c"], "ms", max=400)
    assert len(report.findings) == 4**3
    for finding in report.findings[1:]:
        rows = data.filter(**finding.slice)
        assert (finding.n, finding.value) == (rows.height, pytest.approx(rows["ms"].mean()))


def test_max_makes_lower_better_for_every_rule():
    rng = np.random.default_rng(0)
    before = pl.DataFrame({"id": range(200), "g": ["a", "b"] * 100, "ms": rng.normal(300, 20, 200)})
    after = before.with_columns(ms=pl.col("ms") + pl.when(g="b").then(50).otherwise(-50))
    assert failing(evenhand.slices(after, "g", "ms", max=320, baseline=before, id="id")) == {
        ("level", "b"),
        ("regression", "b"),
        ("amplification", "b"),
    }
    assert ("regression", "a") in failing(evenhand.slices(after, "g", "ms", baseline=before, id="id"))


def test_a_gap_fails_only_when_it_is_both_significant_and_large():
    assert failing(evenhand.slices(table(a=(90, 100), b=(60, 100)), "group", "ok", max_gap=0.1)) == {("gap", "b")}
    assert evenhand.slices(table(a=(90, 100), b=(60, 100)), "group", "ok", max_gap=0.35).verdict == "pass"
    assert evenhand.slices(table(a=(27, 30), b=(22, 30)), "group", "ok", max_gap=0.1).verdict == "pass"


def test_an_unmatched_gap_has_fishers_p_and_newcombes_interval():
    gap = by_group(evenhand.slices(table(a=(56, 70), b=(48, 80)), "group", "ok", max_gap=0.02), "gap")["b"]
    assert gap.p_adjusted == pytest.approx(2 * stats.fisher_exact([[48, 32], [56, 14]], alternative="less").pvalue)
    # Newcombe's (1998) first worked example.
    assert (-gap.change_high, -gap.change_low) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_the_four_fifths_rule_is_against_the_best_group_with_its_uncertainty(cli):
    data = table(a=(120, 200), b=(2000, 5000), c=(2000, 5000), d=(14, 30), tiny=(3, 3))
    report = evenhand.slices(data, "group", "ok", min_ratio=0.8)
    gaps = by_group(report, "gap")
    assert failing(report) == {("gap", "b"), ("gap", "c")}
    assert (gaps["b"].ratio, gaps["d"].ratio) == pytest.approx((2 / 3, 7 / 9))
    # Katz's log interval for 2000 of 5000 against 120 of 200.
    assert (gaps["b"].ratio_low, gaps["b"].ratio_high) == pytest.approx((0.592, 0.750), abs=0.01)
    data.write_csv("r.csv")
    assert "rule of thumb" in cli("slices", "r.csv", "--by", "group", "--score", "ok", "--min-ratio", "0.8").stdout


def test_twelve_of_200_getting_worse_is_a_regression_whatever_the_order_of_the_rows():
    report = evenhand.slices(table(a=(88, 200)), "group", "ok", baseline=table(a=(100, 200)).reverse(), id="id")
    assert (report.verdict, by_group(report)["all"].p_adjusted) == ("fail", pytest.approx(0.00049, abs=5e-6))


def test_everyone_getting_worse_is_a_regression_and_no_gap():
    report = evenhand.slices(
        table(a=(10, 100), b=(10, 100)), "group", "ok", max_gap=0.05, baseline=table(a=(50, 100), b=(50, 100)), id="id"
    )
    assert failing(report) == {("regression",)}


def test_a_gap_that_the_baseline_has_too_is_inherited():
    data = table(a=(90, 100), b=(50, 100))
    report = evenhand.slices(data, "group", "ok", max_gap=0.05, baseline=data, id="id")
    assert (report.verdict, by_group(report, "gap")["b"].inherited) == ("pass", True)


def test_rows_on_one_side_only_are_counted():
    data = table(a=(50, 100), b=(50, 100))
    report = evenhand.slices(data[5:], "group", "ok", min=0.1, baseline=data[:-7], id="id")
    assert [warning.split(" rows")[0] + warning[-7:] for warning in report.warnings] == ["7(b: 7).", "5(a: 5)."]
    assert (by_group(report, "regression")["b"].unpaired, by_group(report, "level")["b"].n) == (7, 100)


def test_duplicate_ids_say_how_to_name_repeats_and_that_works(refused):
    data = table(a=(100, 200)).with_columns(sample=pl.col("id") % 2, id=pl.col("id") // 2)
    data.write_csv("r.csv")
    message = refused("slices", "r.csv", "--by", "group", "--score", "ok", "--baseline", "r.csv", "--id", "id")
    assert ("line 2 and line 3" in message, "--id SAMPLE_COLUMN --cluster id" in message) == (True, True)
    finding = evenhand.slices(data, "group", "ok", baseline=data, id=["id", "sample"]).findings[0]
    assert (finding.n, finding.clusters) == (200, 100)


def test_bands_hold_their_lower_edge_and_a_segment_file_keeps_norway():
    Path("segments.yaml").write_text(
        "version: 1\nsegments:\n  region:\n    column: country\n    groups: {Nordics: [NO, se]}\n"
    )
    data = pl.DataFrame({"age": [17.9, 18, 29, 30, None], "country": ["NO", "SE", "no", "FR", None], "ok": 1})
    assert {k: f.n for k, f in by_group(evenhand.slices(data, "age", "ok", bands={"age": [18, 30]})).items()} == {
        "all": 5,
        "under 18": 1,
        "18 to under 30": 2,
        "30 and over": 1,
        "None": 1,
    }
    regions = by_group(evenhand.slices(data, "region", "ok", segments="segments.yaml"))
    assert {name: finding.n for name, finding in regions.items()} == {"all": 5, "Nordics": 3, "FR": 1, "None": 1}


def test_results_made_under_other_definitions_are_not_compared(cli, refused):
    def command(out, right, version, edge):
        table(a=(right, 200)).with_columns(age=pl.col("id") % 80).write_csv("r.csv")
        Path("segments.yaml").write_text(f"version: {version}\nsegments:\n  age: {{bands: [{edge}]}}\n")
        return [
            "slices",
            "r.csv",
            "--by",
            "age",
            "--score",
            "ok",
            "--id",
            "id",
            "--segments",
            "segments.yaml",
            "--out",
            out,
        ]

    for arguments in (("old", 150, 1, 40), ("new", 100, 1, 40), ("moved", 100, 1, 50), ("raised", 100, 2, 40)):
        cli(*command(*arguments))
    assert cli("compare", "old", "new").returncode == 1
    assert 'the segment age was {"bands":[40.0]}, and is now {"bands":[50.0]}' in refused("compare", "old", "moved")
    assert "were version 1, and are now 2" in refused("compare", "old", "raised")
    assert "cannot be compared" in refused(*command("again", 100, 1, 50), "--baseline", "old")


def hidden_fault(seed, drop):
    rng = np.random.default_rng(seed)
    data = pl.DataFrame(
        {name: rng.choice(list("xyz"), 4000) for name in ("language", "plan", "device", "channel")}
        | {"age": rng.integers(18, 80, 4000)}
    )
    is_hit = ((data["plan"] == "x") & (data["device"] == "y")).to_numpy()
    return data.with_columns(ok=rng.random(4000) < 0.85 - drop * is_hit)


def test_the_search_finds_a_subgroup_that_nobody_named_and_measures_it_on_held_out_rows():
    [found] = [
        f for f in evenhand.slices(hidden_fault(0, 0.3), "language", "ok", discover=True).findings if f.discovered
    ]
    assert (found.slice, found.status) == ({"plan": "x", "device": "y"}, "fail")
    assert found.n == pytest.approx(4000 / 9 / 2, rel=0.2)


def test_the_search_does_not_find_noise():
    alarms = sum(
        evenhand.slices(hidden_fault(seed, 0), "language", "ok", discover=True, seed=seed).verdict == "fail"
        for seed in range(60)
    )
    assert alarms <= stats.binom.ppf(0.975, 60, 0.05)


def test_variety_tells_a_slice_that_says_one_thing_many_times():
    texts = [f"w{n} x{n} y{n} z{n}" for n in range(50)] + ["where is my order"] * 50
    [variety] = evenhand.slices(
        table(a=(50, 50), b=(50, 50)).with_columns(text=pl.Series(texts)), "group", "ok"
    ).exhibits
    assert [row[1:] for row in variety.rows[1:]] == [(50, 50, 1.0), (50, 1, 0.02)]


@pytest.mark.parametrize(
    ("accepted", "days", "status", "message"),
    [
        ("61%", 0, 0, "The board accepts 61% until"),
        ("0.62", 30, 1, "0.613333 is worse"),
        ("0.61", -1, 1, "waiver expired"),
    ],
)
def test_a_waiver_holds_until_it_expires_or_the_value_gets_worse(cli, accepted, days, status, message):
    expires = date.today() + timedelta(days)
    common = f"metric: correct, reason: New market, remedy: Human review, owner: The board, expires: {expires}"
    waivers = f"""waivers:
    - {{slice: {{language: spanish}}, accepted: {accepted}, {common}}}
    - {{slice: {{language: French}}, value: 0.79, {common}}}"""
    Path("audit.yaml").write_text(waivers)
    assert cli(*COMMAND, "--out", "out").returncode == 1
    for result in (
        cli("card", "out", "--config", "audit.yaml"),
        cli(*COMMAND, "--config", "audit.yaml", "--out", "out"),
    ):
        assert (result.returncode, message in result.stdout, message in text_of_card("out/card.html")) == (
            status,
            True,
            True,
        )


def test_a_waiver_needs_all_its_fields_and_keeps_a_groups_spelling(refused):
    waiver = "waivers:\n- {slice: {group: NO}, metric: ok, accepted: 0.5, reason: r, remedy: r, expires: 2999-01-01%s}"
    Path("audit.yaml").write_text(waiver % "")
    assert "waivers.0.owner: This key is required" in refused(*COMMAND, "--config", "audit.yaml")
    Path("audit.yaml").write_text(waiver % ", owner: o")
    report = evenhand.slices(table(NO=(50, 100), SE=(900, 900)), "group", "ok", min=0.8, config="audit.yaml")
    assert (report.verdict, by_group(report)["NO"].status) == ("pass", "waived")


def test_where_keeps_rows_before_ids_are_checked():
    data = pl.concat(
        [table(a=(right, 50)).with_columns(filter=pl.lit(name)) for name, right in (("strict", 10), ("loose", 40))]
    )
    assert evenhand.slices(data, "group", "ok", id="id", where={"filter": "Strict"}).findings[0].value == 0.2


def test_a_groups_name_stays_text(cli):
    table(**{"<img src=x>\x1b[2J{who}": (0, 50), "[bold]b": (50, 50)}).rename({"ok": "{value}<b>"}).write_csv("r.csv")
    result = cli(
        "slices", "r.csv", "--by", "group", "--score", "{value}<b>", "--min", "0.5", "--id", "id", "--out", "out"
    )
    card = Path("out/card.html").read_text()
    assert (result.returncode, "\x1b" in result.stdout, "[bold]b" in result.stdout) == (1, False, True)
    assert ("<img" in card, "}<b>" in card, "&lt;img src=x&gt;" in card) == (False, False, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--by", "langauge", "--score", "correct"], "Did you mean 'language'"),
        (["--by", "language", "--score", "ticket"], "line 2, column 'ticket'"),
        (["--by", "ticket", "--score", "correct"], "looks like an id"),
        (["--by", "language", "--score", "correct", "--min", "80"], "Write five percent as"),
        (["--by", "language", "--score", "correct", "--min", "nan"], "finite"),
        (["--by", "language", "--score", "correct", "--metric", "precison"], "Did you mean 'precision'"),
        (["--by", "language", "--score", "correct", "--metric", "f1"], "--label COL --prediction COL"),
        (["--by", "language", "--score", "correct", "--baseline", TICKETS], "--id COL"),
        (["--by", "language", "--score", "correct", "--bands", "correct=3,1"], "must rise"),
        (["--by", "language", "--score", "correct", "--where", "language=Dutch"], "holds: English, French, Spanish"),
        (["--by", "language"], "Name what to judge"),
        (["--score", "correct"], "--by COL"),
    ],
)
def test_a_mistake_is_named(refused, flags, message):
    assert message in refused("slices", TICKETS, *flags)


@pytest.mark.parametrize("by", [["many"], ["some", "others"]])
def test_too_many_slices_are_refused_with_the_limit(by):
    place = np.arange(30_000)
    data = pl.DataFrame({"many": place % 3000, "some": place % 50, "others": place // 50 % 50, "ok": 1})
    with pytest.raises(evenhand.InputError, match="limit of 2,000 slices"):
        evenhand.slices(data, by, "ok")


def test_a_small_score_gets_a_tolerance_in_its_own_units():
    before = pl.DataFrame({"id": range(100), "g": "a", "cost": np.linspace(0.001, 0.003, 100)})
    after = before.with_columns(pl.col("cost") * 5)
    assert evenhand.slices(after, "g", "cost", lower_is_better=True, baseline=before, id="id").verdict == "fail"
    with pytest.raises(evenhand.InputError, match="other units"):
        evenhand.slices(before.with_columns(pl.col("cost") * 1e90), "g", "cost")


def test_a_tiny_group_of_equal_scores_has_an_honest_interval_though_the_column_is_not_flags():
    data = pl.DataFrame({"g": ["tiny"] * 3 + ["big"] * 40, "s": [0] * 3 + [0.5, 1.0] * 20}, strict=False)
    assert round(by_group(evenhand.slices(data, "g", "s", min=0.3))["tiny"].high, 2) == 0.56


def test_a_slice_whose_rows_mostly_do_not_pair_is_inconclusive():
    data = table(a=(50, 100), b=(0, 100))
    report = evenhand.slices(data, "group", "ok", baseline=data[:140], id="id")
    assert (report.verdict, by_group(report, "regression")["b"].status) == ("inconclusive", "inconclusive")


def test_a_stored_baseline_is_neither_overwritten_nor_paired_under_another_threshold(cli, refused):
    cli(*COMMAND, "--id", "ticket", "--threshold", "0", "--out", "old")
    assert "overwrite their own baseline" in refused(*COMMAND, "--id", "ticket", "--baseline", "old", "--out", "old")
    assert "another --threshold" in refused(*COMMAND, "--id", "ticket", "--baseline", "old")


def test_numpy_numbers_serve_as_arguments():
    data = pl.DataFrame({"age": [20, 60] * 50, "ok": [1, 0] * 50})
    report = evenhand.slices(data, "age", "ok", min=np.float64(0.8), bands={"age": np.array([40])}, seed=np.int64(1))
    assert {"age": "40 and over"} in [finding.slice for finding in report.findings if finding.status == "fail"]
