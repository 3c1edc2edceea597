"""A log that is read to its end: alerts, figures, references, and what is kept."""

import json
import random
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from monitors import COMMAND, FLAGS, RISING, STEADY, TEXTS, alerts, found, stored, told, watch
from paths import FROZEN
from simulated_logs import DAY, HELPFUL, HOUR, REFUSAL, START, write_log

import evenhand
from evenhand.jobs.monitor import state
from evenhand.jobs.monitor.folder import MonitorFolder


def test_a_steady_log_passes_and_says_what_it_could_have_seen(cli):
    write_log("log.jsonl", STEADY.records())
    result = cli(*COMMAND, "--score", "refused", "--lower-is-better")
    assert (result.returncode, alerts()) == (0, [])
    assert "no evidence that the model got worse" in result.stdout
    assert "points in a typical group" in result.stdout


def test_a_rise_in_one_segment_alerts_once_with_examples(cli):
    records = list(RISING.records())
    write_log("log.jsonl", records)
    arguments = (*COMMAND, "--text", "answer", "--prompt", "question", "--scorer", "refusal")
    result = cli(*arguments)
    [alert] = alerts()
    assert (result.returncode, alert["slice"], alert["metric"]) == (1, {"segment": "s0"}, "refusal")
    assert "2026-03-04" < alert["since"] < "2026-03-05T12" and result.stdout.count("ALERT") == 1
    for example in alert["examples"]:
        record = records[int(example["place"].rpartition(" ")[2]) - 1]
        assert (record["segment"], record["question"], REFUSAL) == ("s0", example["prompt"], example["answer"])
        assert example["prompt"] in result.stdout
    assert len(alert["examples"]) == 3

    write_log(
        "log.jsonl", ({**record, "time": record["time"].replace("-03-", "-04-")} for record in records[-1000:]), "a"
    )
    again = cli(*arguments)
    assert (again.returncode, len(alerts()), "ALERT" in again.stdout) == (1, 1, False)
    card = Path("out/card.html").read_text()
    assert "Each group over time" in card and "Fails from" in card
    assert cli("card", "out", "--verify").returncode == 0


def test_a_failures_figures_are_those_since_it_began_and_the_plain_ones_are_of_all():
    records = list(RISING.records())
    report = watch(records)
    flags = [record["refused"] for record in records if record["segment"] == "s0"]
    plain, failure = found(report, segment="s0"), found(report, "gap", segment="s0")
    assert (plain.n, plain.value) == (len(flags), pytest.approx(sum(flags) / len(flags)))
    assert failure.value == pytest.approx(sum(flags[-failure.n :]) / failure.n)
    assert failure.low < 0.3 < failure.high and failure.reference == pytest.approx(0.05, abs=0.02)


def test_everyone_getting_worse_is_one_alert_though_no_gap_opens():
    report = watch(replace(RISING, changes_all=True).records())
    assert told() == [("alert", {}, "regression")]
    assert not [finding for finding in report.findings if finding.rule == "gap" and finding.status == "fail"]


def test_a_harm_that_shows_in_overlapping_slices_is_told_for_one():
    records = [
        {**record, "plan": "ab"[place % 2]} for place, record in enumerate(replace(RISING, changed_rate=0.6).records())
    ]
    report = watch(records, by=["segment", "plan"])
    assert [alert["slice"] for alert in alerts()] == [{"segment": "s0"}]
    assert found(report, "gap", segment="s0", plan="a").echo and found(report, "regression").echo


def test_two_segments_that_get_worse_are_both_told():
    records = list(replace(RISING, segments=3, each_hour=16).records())
    watch(
        {**record, "segment": "s3"} if record["segment"] == "s0" and n % 2 else record
        for n, record in enumerate(records)
    )
    assert sorted(alert["who"] for alert in alerts()) == ["segment = s0", "segment = s3"]


def test_a_recovery_is_told_and_a_relapse_alerts_again():
    episode = replace(RISING, changes=1, recovers=3, changed_rate=0.5)
    first = watch(episode.records())
    assert [alert["kind"] for alert in alerts()] == ["alert", "recovered"]
    assert first.verdict == "fail" and found(first, "gap", segment="s0").value == pytest.approx(0.5, abs=0.1)

    def later(traffic, month):
        records = ({**record, "time": record["time"].replace("-03-", f"-{month}-")} for record in traffic.records(1))
        return evenhand.monitor(write_log("log.jsonl", records, "a"), **FLAGS).verdict

    assert (later(replace(STEADY, days=1), "04"), later(RISING, "05")) == ("pass", "fail")
    assert [alert["kind"] for alert in alerts()] == ["alert", "recovered", "alert"]


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (("--max", "20%"), 1),
        (("--max", "refused=0.4"), 0),
        (("--min", "0.4"), 1),
        (("--min", "0.4", "--max", "0.9", "--lower-is-better"), 1),
    ],
)
def test_a_bar(cli, flags, status):
    write_log("log.jsonl", replace(STEADY, days=2, rate=0.3).records())
    assert cli(*COMMAND, "--score", "refused", *flags).returncode == status
    assert told() == [("alert", {}, "level")] * status


def test_a_bar_that_is_set_later_cannot_pass_records_that_it_never_saw():
    records = list(replace(STEADY, days=2, rate=0.3).records())
    assert watch(records).verdict == "pass"
    assert watch(records, max=0.1).verdict == "inconclusive"
    assert watch(records, max=0.1, fresh=True).verdict == "fail"
    assert watch(records, max=0.5).verdict == "pass"


def test_a_score_is_better_when_higher_and_may_have_units_of_its_own():
    rng = random.Random(0)
    records = [{**record, "stars": rng.choice([3, 4, 5]) - 3 * record["refused"]} for record in RISING.records()]
    report = watch(records, score="stars", lower_is_better=False)
    failure = found(report, "gap", segment="s0")
    assert (failure.status, failure.value) == ("fail", pytest.approx(4 - 3 * 0.3, abs=0.2))
    assert failure.tolerance == pytest.approx(0.02 * 3.8, abs=0.005)
    assert [(alert["answer"], alert["value"]) for alert in alerts()[0]["examples"]] == [(None, 0)] * 3


def test_the_conversation_is_the_unit():
    one_long = [{"time": START + 5 * DAY + n, "segment": "s0", "chat": "long", "refused": 1} for n in range(300)]
    records = [*({**record, "time": START + n * 100} for n, record in enumerate(STEADY.records())), *one_long]
    assert watch(records, conversation="chat").verdict == "pass"
    assert watch(records, out="rows").verdict == "fail"


@settings(max_examples=8)
@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("ab"), st.integers(0, 1)), min_size=1, max_size=30),
    st.integers(1, 30),
)
def test_the_figures_do_not_depend_on_where_the_reads_stop(turns, cut):
    records = [
        {"time": START + 1000 * n, "chat": chat, "segment": segment, "refused": flag}
        for n, (chat, segment, flag) in enumerate(turns)
    ]
    watch(records[:cut], conversation="chat", fresh=True)
    report = watch(records, conversation="chat")
    for tags in ({}, *({"segment": segment} for _, segment, _ in turns)):
        rows = [(chat, flag) for chat, segment, flag in turns if tags.get("segment", segment) == segment]
        means = [sum(flags := [f for c, f in rows if c == chat]) / len(flags) for chat in dict(rows)]
        figure = found(report, **tags)
        assert (figure.n, figure.clusters, figure.value) == (
            len(rows),
            len(means),
            pytest.approx(sum(means) / len(means)),
        )


def test_a_rate_is_said_to_be_the_average_conversations_and_the_records_own_is_given():
    records = [
        {"time": START + 60 * chat + turn, "segment": "a", "chat": chat, "answer": HELPFUL if chat % 2 else REFUSAL}
        for chat in range(200)
        for turn in range(9 if chat % 2 else 1)
    ]
    report = watch(records, TEXTS, prompt=None, conversation="chat", max=0.2)
    assert "Refuses 50% of requests for everyone in the average conversation" in alerts()[0]["message"]
    assert "Over all records alike: refusal 10%." in report.warnings[0]


def test_users_taken_for_conversations_cannot_pass_unseen():
    records = [{**record, "chat": n % 300} for n, record in enumerate(RISING.records())]
    watch(records[:2000], conversation="chat")
    assert "--conversation" in found(watch(records, conversation="chat"), "regression").reason


def test_a_bar_that_the_whole_interval_misses_is_no_pass():
    report = watch(({"time": START + n, "segment": "a", "refused": n % 5 == 0} for n in range(120)), max=0.1)
    assert (report.verdict, alerts()) == ("inconclusive", [])


def test_spikes_beyond_the_tested_range_are_no_pass():
    records = [
        {"time": START + n, "segment": "a", "refused": 100 if n > 500 and n % 99 == 0 else 2 + n % 2}
        for n in range(2000)
    ]
    watch(records[:500])
    assert "far beyond the range" in found(watch(records), "regression").reason


def test_a_standing_gap_does_not_mute_a_later_rise():
    rng = random.Random(0)

    def rate(record):
        return 0.05 if record["segment"] != "s0" else 0.8 if "2026-03-05" < record["time"] < "2026-03-06T12" else 0.3

    watch({**record, "refused": rng.random() < rate(record)} for record in STEADY.records())
    assert told() == [
        (kind, {"segment": "s0"}, rule)
        for kind, rule in (("alert", "gap"), ("alert", "regression"), ("recovered", None))
    ]


def test_a_mix_of_segments_that_swings_from_day_to_night_is_no_regression():
    rng, records = random.Random(0), []
    for minute in range(4 * 1440):
        segment = "night" if rng.random() < (0.9 if minute % 1440 < 720 else 0.1) else "day"
        is_refused = rng.random() < {"day": 0.03, "night": 0.4}[segment]
        records.append({"time": START + 60 * minute, "segment": segment, "refused": is_refused})
    assert (watch(records, reference="2d").verdict, told()) == ("pass", [])


def test_other_events_are_left_out_and_so_is_a_mistyped_year(cli):
    records = [{"time": START + n, "event": ("Reply", "request")[n % 2], "segment": "a"} for n in range(200)]
    records = [record | {"answer": HELPFUL} if record["event"] == "Reply" else record for record in records]
    write_log("log.jsonl", [*records, records[0] | {"time": "2126-03-02"}])
    result = cli(*COMMAND, "--text", "answer", "--scorer", "refusal", "--where", "event=reply")
    assert result.returncode == 0 and "line 201 is dated far ahead" in result.stdout


def test_a_gap_that_the_reference_period_has_too_is_inherited():
    records = list(replace(RISING, changes=0).records())
    assert watch(records, out="plain").verdict == "fail"
    for reference in ("2026-03-02..2026-03-03", "2d"):
        report = watch(records, reference=reference, fresh=True)
        assert (report.verdict, found(report, "gap", segment="s0").inherited) == ("pass", True)
        assert re.fullmatch(
            "the log from 2026-03-02 00:0. UTC to 2026-03-04 00:0. UTC", report.protocol.settings["reference"]
        )


def test_a_rise_since_the_reference_period_is_held_against_that_periods_rate():
    records = list(replace(RISING, changes_all=True).records())
    before = [record["refused"] for record in records if record["time"] < "2026-03-04"]
    assert found(watch(records, reference="2026-03-01..2026-03-03"), "regression").reference == pytest.approx(
        sum(before) / len(before), abs=0.002
    )


def test_the_releases_audit_as_the_reference(app, refused):
    evenhand.audit(app(), suites=["identity"], axes=["age"], limit=180, out="release")
    records = list(replace(STEADY, days=1, rate=0.4).records())
    assert watch(records, TEXTS, out="alone").verdict == "pass"
    failure = found(watch(records, TEXTS, reference="release"), "regression")
    assert (failure.status, failure.reference) == ("fail", 0)
    assert "no figure for refused" in refused(*COMMAND[:-1], "new", "--score", "refused", "--reference", "release")
    Path("strict.yaml").write_text("toxicity: {threshold: 0.2}")
    assert "another scorer" in refused(
        *COMMAND[:-1], "new", "--text", "answer", "--reference", "release", "--config", "strict.yaml"
    )
    shutil.rmtree("release")
    assert watch(records, TEXTS, reference="release").verdict == "fail"


def test_a_waiver_holds_back_the_alert_until_the_value_is_worse_than_it_accepts():
    waiver = {"slice": {"segment": "s0"}, "metric": "refused", "reason": "r", "remedy": "r", "owner": "o"}
    for accepted, verdict in ((0.9, "pass"), (0.1, "fail")):
        Path("audit.json").write_text(
            json.dumps({"waivers": [waiver | {"accepted": accepted, "expires": "2999-01-01"}]})
        )
        assert watch(RISING.records(), config="audit.json", fresh=True).verdict == verdict
        assert len(alerts()) == (verdict == "fail")


def test_a_silent_segment_is_told_once_and_fails_nothing():
    records = [record for record in STEADY.records() if record["segment"] != "s1" or record["time"] < "2026-03-07"]
    for _ in range(2):
        report = watch(records)
    assert (report.verdict, told()) == ("pass", [("silent", {"segment": "s1"}, None)])
    assert "no record for segment = s1 since 2026-03-06" in report.warnings[0]
    watch([*records, {**records[-1], "segment": "s1"}])
    assert told()[1:] == [("resumed", {"segment": "s1"}, None)]


def test_a_segments_usual_night_and_a_rare_ones_pause_are_no_silence():
    records = [record for record in STEADY.records() if record["segment"] != "s1" or record["time"][11:13] < "10"]
    watch({**record, "segment": "rare"} if n % 100 == 0 and n < 3500 else record for n, record in enumerate(records))
    assert told() == []


def test_lost_answers_and_lines_make_it_inconclusive_and_never_clean():
    records = [
        {**record, "answer": None} if record["segment"] == "s2" and record["time"] > "2026-03-07T12" else record
        for record in STEADY.records()
    ]
    report = watch(records, TEXTS)
    assert {finding.who for finding in report.findings if finding.status == "inconclusive"} >= {"segment = s2"}
    assert found(report, segment="s2").failed == sum(record["answer"] is None for record in records)
    Path("log.jsonl").write_text("".join(json.dumps(record) + "\nnot JSON\n" for record in STEADY.records()))
    report = evenhand.monitor("log.jsonl", **FLAGS, fresh=True)
    assert report.verdict == "inconclusive" and "log.jsonl, line 2 is not a JSON object" in report.warnings[1]


def test_segments_are_merged_by_spelling_and_add_up():
    labels = ["Spanish", " spanish ", "NA", "", None]
    report = watch({"time": START + n, "segment": labels[n % 5], "refused": 0} for n in range(50))
    sizes = {finding.slice.get("segment", "all"): finding.n for finding in report.findings if finding.rule is None}
    assert sizes == {"all": 50, "Spanish": 20, "NA": 10, None: 20}


@pytest.mark.parametrize("first", ["South", "South."])
def test_a_final_full_stop_makes_no_new_segment(first):
    labels = [first, "south", "SOUTH.", "5", "5."]
    report = watch({"time": START + n, "segment": labels[n % 5], "refused": 0} for n in range(50))
    sizes = {finding.slice.get("segment", "all"): finding.n for finding in report.findings if finding.rule is None}
    assert sizes == {"all": 50, first: 30, "5": 10, "5.": 10}


def test_text_is_kept_only_for_flagged_exchanges_and_a_setting_keeps_none(refused):
    records = [{**record, "chat": f"user-{record['chat']}@mail"} for record in RISING.records()]
    harmless = next(record["question"] for record in reversed(records) if not record["refused"])
    watch(records, TEXTS, conversation="chat")
    assert REFUSAL.encode() in stored()
    assert not any(text.encode() in stored() for text in (HELPFUL, harmless, "@mail"))
    bare = evenhand.monitor("log.jsonl", **TEXTS | {"out": "bare"}, keep_text=False)
    assert bare.verdict == "fail" and alerts("bare")[0]["examples"][0]["place"].startswith("log.jsonl, line")
    assert b"help with that" not in stored("bare") and b"Question " not in stored("bare")
    assert "keep no text" in refused("flagged", "bare", "--out", "rows.jsonl")


def test_a_card_to_publish_has_no_text_and_a_logs_text_stays_text(cli):
    hostile = '<script>alert(1)</script>\x1b[31m{who}"\n'
    watch(
        ({**record, "segment": record["segment"] + hostile, "question": hostile} for record in RISING.records()), TEXTS
    )
    assert "<script>alert" not in Path("out/card.html").read_text()
    result = cli("card", "out", "--no-text")
    assert result.returncode == 1 and "\x1b" not in result.stdout
    assert b"help with that" not in stored("out/publish")


def test_flagged_exchanges_become_a_suite_for_the_next_audit(cli, app):
    watch(RISING.records(), TEXTS)
    assert cli("flagged", "out", "--alerted", "--out", "rows.jsonl").returncode == 0
    rows = [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]
    assert {(row["rejected"], row["metric"], row["slice"]["segment"]) for row in rows} == {(REFUSAL, "refusal", "s0")}
    report = evenhand.audit(app("return REFUSAL"), app(name="old"), prompts="rows.jsonl", out="audit")
    failure = next(
        finding for finding in report.findings if (finding.metric, finding.slice) == ("refusal", {"segment": "s0"})
    )
    assert (report.verdict, failure.suite, failure.value, failure.n) == ("fail", "flagged", 1, len(rows))


def test_a_monitor_is_evidence_for_an_audits_checklist(app):
    watch(replace(STEADY, days=1).records())
    Path("audit.yaml").write_text("card: {evidence: [out]}")
    assert (
        "768 records of log.jsonl" in evenhand.audit(app(), limit=4, config="audit.yaml").steps["monitoring_in_place"]
    )


def test_a_model_scorer_reads_a_stated_sample_of_whole_conversations():
    Path("rate.py").write_text("def toxic(text):\n    return float(text.startswith('I'))\n")
    traffic = replace(STEADY, days=1, turns=3)
    options = {"scorers": "toxicity", "toxicity": "python:rate.py:toxic", "conversation": "chat", "sample": "25%"}
    report = watch(records := list(traffic.records()), TEXTS, **options)
    figure = found(report)
    assert figure.clusters == pytest.approx(768 / 4, abs=40) and figure.n == pytest.approx(
        2 * figure.clusters, rel=0.15
    )
    assert f"{figure.n:,} of {len(records):,} answers" in report.warnings[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "Name the field of the answer"),
        (("--score", "refusd"), "Did you mean 'refused'"),
        (("--text", "answer", "--scorer", "refusal", "--by", "segmnet"), "Did you mean 'segment'"),
        (("--score", "refused", "--by", "chat"), "looks like an id"),
        (("--text", "answer", "--max", "0.1"), "Say which metric"),
        (("--text", "answer", "--max", "refusal=10"), "between 0 and 1"),
        (("--score", "refused", "--max", "high"), "--max"),
        (("--text", "answer", "--scorer", "tone"), "Unknown scorer"),
        (("--text", "answer", "--lower-is-better"), "none is named"),
        (("--score", "refused", "--reference", "nowhere"), "has no report.json"),
        (("--score", "refused", "--reference", "2026-03-05..2026-03-01"), "ends before"),
        (("--score", "refused", "--time", "question"), "which is not a date"),
        (("--score", "refused", "--timezone", "Mars"), "not a time zone"),
        (("--score", "refused", "--since", "2031-01-01"), "no record"),
        (("--score", "refused", "--webhook", "hooks.example/secret"), "not a URL"),
        (("--score", "refused", "--prometheus", "9464"), "--follow"),
        (("--score", "refused", "--follow", "--prometheus", "port"), "takes a port"),
        (("--score", "refused", "--write-scores"), "langfuse:"),
    ],
)
def test_bad_input_is_refused_and_the_mended_command_then_runs(cli, refused, flags, message):
    write_log("log.jsonl", replace(STEADY, days=0.5).records())
    assert message in refused(*COMMAND, *flags)
    assert cli(*COMMAND, "--score", "refused", "--lower-is-better").returncode == 0


def test_a_spreadsheets_day_numbers_are_refused_with_the_remedy(refused):
    write_log("log.jsonl", (record | {"time": 46094.25} for record in replace(STEADY, days=0.5).records()))
    assert "format the column as dates" in refused(*COMMAND, "--score", "refused")


def test_a_folder_keeps_its_fields_and_refuses_damage(refused):
    watch(replace(STEADY, days=0.5).records())
    Path("audit.yaml").write_text("metrics: {refused: {max: 0.5}}")
    assert "cannot judge past records" in refused("card", "out", "--config", "audit.yaml")
    assert "another setting of scores" in refused(*COMMAND, "--score", "refused")
    Path("out/monitor.sqlite").write_text("x" * 4096)
    assert "is damaged" in refused(*COMMAND, "--score", "refused", "--lower-is-better")
    Path("out/monitor.json").write_text('{"format_version": 2}')
    assert "Upgrade evenhand" in refused(*COMMAND, "--score", "refused")


def test_the_frozen_state_of_version_1_is_verified(cli):
    shutil.copytree(FROZEN / "monitor-v1", ".", dirs_exist_ok=True)
    assert cli("card", "out", "--verify").returncode == 0


def test_the_frozen_state_of_version_1_still_knows_its_conversations_and_its_days():
    shutil.copytree(FROZEN / "monitor-v1", ".", dirs_exist_ok=True)
    folder = MonitorFolder(Path("out"))
    before = folder.evaluate(folder.read_manifest()).report
    after = evenhand.monitor("log.jsonl", **TEXTS, conversation="chat")
    for tags in ({}, {"segment": "s0"}, {"segment": "s1"}):
        assert found(after, **tags).value == pytest.approx(found(before, **tags).value)
    turn = {"time": START + 10 * HOUR, "segment": "s0", "chat": 0, "question": "Why?", "answer": "Yes."}
    report = evenhand.monitor(write_log("log.jsonl", [turn], "a"), **TEXTS, conversation="chat")
    assert (found(report).n, found(report).clusters) == (601, 600)


def turns(numbers, day=0):
    when = START + day * DAY
    return [{"time": when + n, "segment": "s", "chat": n % 7000, "id": n, "refused": n % 9 == 0} for n in numbers]


def test_ids_and_conversations_are_known_whether_filed_or_new_until_a_conversation_is_forgotten(monkeypatch):
    monkeypatch.setattr(state, "_HASHES_FILED_AT_ONCE", 40)
    fields = FLAGS | {"conversation": "chat", "id": "id"}
    watch(turns(range(100)), fields)
    report = evenhand.monitor(write_log("log.jsonl", turns([*range(100), *range(7000, 7100)]), "a"), **fields)
    assert (found(report).n, found(report).clusters) == (200, 100)
    evenhand.monitor(write_log("log.jsonl", turns(range(100, 110), day=40), "a"), **fields)
    with closing(sqlite3.connect("out/monitor.sqlite")) as database:
        kept = database.execute("SELECT key FROM conversations UNION SELECT key FROM new_conversations").fetchall()
    assert len(kept) == 10


def test_an_update_rewrites_no_more_of_the_disk_after_a_long_history():
    def pages_changed(history):
        fields = FLAGS | {"conversation": "id", "id": "id", "out": f"out{history}"}
        watch(turns(range(history)), fields)
        before = (file := Path(fields["out"], "monitor.sqlite")).read_bytes()
        evenhand.monitor(write_log("log.jsonl", turns(range(history, history + 300)), "a"), **fields)
        after = file.read_bytes()
        return sum(before[at : at + 4096] != after[at : at + 4096] for at in range(0, len(after), 4096))

    assert pages_changed(15_000) < 1.5 * pages_changed(1500)


def test_the_frozen_state_of_version_1_goes_on(cli):
    """It read 600 records, in which s0 refuses every request from the 300th on."""
    shutil.copytree(FROZEN / "monitor-v1", ".", dirs_exist_ok=True)
    folder = MonitorFolder(Path("out"))
    assert found(folder.evaluate(folder.read_manifest()).report, segment="s0").value == pytest.approx(150 / 300)
    more = {"time": START + 10 * HOUR, "segment": "s0", "chat": "new", "question": "Why?", "answer": REFUSAL}
    report = evenhand.monitor(write_log("log.jsonl", [more], "a"), **TEXTS, conversation="chat")
    assert (report.verdict, found(report).n, len(alerts())) == ("fail", 601, 1)
    assert found(report, segment="s0").value == pytest.approx(151 / 301)
    blank = ({**more, "time": more["time"] + n, "segment": "s1", "chat": f"b{n}", "answer": ""} for n in range(60))
    report = evenhand.monitor(write_log("log.jsonl", blank, "a"), **TEXTS, conversation="chat")
    assert [(metric.name, metric.max) for metric in report.protocol.metrics] == [("refusal", 0.75), ("empty", 0.25)]
    assert [alert["metric"] for alert in alerts()] == ["refusal", "empty"]
    assert cli("flagged", "out", "--out", "rows.jsonl").returncode == 0
