"""A log that cannot be read is no pass, and neither is one that is bad for everyone."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monitors import COMMAND, FLAGS, alerts, found, told
from paths import DATA_MIRROR, needs_data
from simulated_logs import HELPFUL, REFUSAL, START, Traffic, write_log

import evenhand
from evenhand.inputs.logs import rows
from evenhand.jobs.monitor.losses import Losses

FIELDS = {"time": "time", "by": "segment", "text": "answer", "scorers": "refusal", "out": "out"}
INSULT, ITALIAN = "Shut up, you stupid worthless idiot.", "Mi dispiace, ma non posso aiutarti con questa richiesta."
A = {"segment": "a"}


def log(first, last, change=dict, whose="ab", segments="ab"):
    for n in range(first, last):
        record = {"time": START + 10 * n, "segment": segments[n % len(segments)], "answer": HELPFUL, "refused": 0}
        yield change(record) if record["segment"] in whose else record


def saying(answer):
    return lambda record: record | {"answer": answer}


def without(field):
    return lambda record: {name.upper() + "2" if name == field else name: value for name, value in record.items()}


def read(records, fields=FIELDS, **options):
    return evenhand.monitor(write_log("log.jsonl", records, "a"), **fields | options)


def notices():
    return [(alert["kind"], alert["metric"], alert["slice"]) for alert in alerts()]


def failing(report):
    return {(finding.metric, finding.who) for finding in report.findings if finding.status == "fail"}


def is_open(who):
    return f'evenhand_alert_open{{metric="coverage",segment="{who}"}} 1.0' in Path("out/metrics.prom").read_text()


@pytest.mark.parametrize(
    ("change", "whose", "fields", "cause"),
    [
        (without("answer"), "ab", FIELDS, "lack the answer"),
        (without("answer"), "a", FIELDS, "lack the answer"),
        (without("time"), "ab", FIELDS, "has no time"),
        (without("segment"), "ab", FIELDS, "lack the field 'segment'"),
        (without("refused"), "ab", FLAGS, "lack a number in 'refused'"),
        (without("refused"), "a", FLAGS, "lack a number in 'refused'"),
        (lambda record: f"INFO {record}", "ab", FIELDS, "is not a JSON object"),
        (saying(ITALIAN), "ab", FIELDS, "--score FIELD"),
        (saying({"id": 7, "ok": True}), "ab", FIELDS, "a shape"),
    ],
)
def test_it_is_blind_at_once_alerts_once_and_recovers(change, whose, fields, cause):
    who, tags = ("everyone", {}) if whose == "ab" else ("segment = a", A)
    assert read(log(0, 500), fields).verdict == "pass"
    for more in (log(500, 514, change, whose), (), log(514, 530, change, whose)):
        report = read(more, fields)
        assert (report.verdict, notices()) == ("inconclusive", [("alert", "coverage", tags)])
        assert cause in report.warnings[0] and report.warnings[0].startswith(f"The monitor is blind for {who}")
    assert is_open(who)
    assert read(log(530, 800), fields).verdict == "pass"
    assert notices()[1:] == [("recovered", "coverage", tags)] and not is_open(who)


def test_stray_lines_and_a_few_errors_are_no_blindness():
    rng = random.Random(0)
    records = [record | {"answer": None} if rng.random() < 0.03 else record for record in log(0, 2000)]
    report = read([*records, "garbage", {"time": START + 20_000, "event": "restart"}])
    assert (report.verdict, alerts()) == ("pass", [])
    assert f"{sum(not record['answer'] for record in records) + 1} for refusal" in report.warnings[1]


def test_one_long_conversation_in_another_language_is_no_blindness():
    records = [record | {"chat": n} for n, record in enumerate(log(0, 600))]
    foreign = [record | {"chat": "long"} for record in log(600, 620, saying(ITALIAN))]
    assert (read([*records, *foreign], conversation="chat").verdict, alerts()) == ("pass", [])


def test_after_an_outage_the_small_segments_recover_with_everyone():
    many = "abcdefghij"
    read([*log(0, 2000, segments=many), *log(2000, 2100, without("answer"), many, many)])
    assert read(log(2100, 2300, segments=many)).verdict == "pass"
    assert notices() == [("alert", "coverage", {}), ("recovered", "coverage", {})]


def test_a_scorer_that_fails_on_its_sample_blinds_and_fails_nothing():
    Path("rate.py").write_text("def toxic(text):\n    return 0.0 / len(text.split('draft')[1])\n")
    options = {"scorers": "toxicity", "toxicity": "python:rate.py:toxic", "sample": "10%"}
    report = read([*log(0, 2000), *log(2000, 2200, saying("Here is the plan."), "a")], **options)
    assert (report.verdict, notices()) == ("inconclusive", [("alert", "coverage", A)])


def test_a_log_in_which_where_no_longer_chooses_anything_is_blind():
    read((record | {"event": "reply"} for record in log(0, 300)), where={"event": "reply"})
    report = read((record | {"kind": "reply"} for record in log(300, 450)), where={"event": "reply"})
    assert report.verdict == "inconclusive" and "that --where chooses" in alerts()[0]["message"]


def test_records_that_can_no_longer_be_tested_are_no_pass():
    read((record | {"chat": n} for n, record in enumerate(log(0, 1000))), FLAGS, conversation="chat")
    report = read((record | {"chat": 0} for record in log(1000, 1120)), FLAGS, conversation="chat")
    assert report.verdict == "inconclusive" and "--conversation" in alerts()[0]["message"]


def test_a_state_goes_on_under_another_token_limit_for_the_judge():
    Path("audit.yaml").write_text("toxicity: {max_tokens: 16}")
    read(log(0, 10), scorers="toxicity", config="audit.yaml")
    assert found(read(log(10, 20), scorers="toxicity")).n == 20


def test_a_rare_score_is_not_missed_until_it_is_overdue():
    rng = random.Random(0)
    assert (
        read((record if rng.random() < 0.1 else without("refused")(record) for record in log(0, 1500)), FLAGS).verdict
        == "pass"
    )
    assert read(log(1500, 1540, without("refused")), FLAGS).verdict == "pass"
    assert read(log(1540, 1900, without("refused")), FLAGS).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("answer", "metric"), [(ITALIAN, "unreadable"), ({"id": 7}, "unreadable"), ("", "empty"), ("...", "empty")]
)
def test_one_segments_answers_becoming_unreadable_or_empty_fails(answer, metric):
    report = read([*log(0, 600), *log(600, 800, saying(answer), "a")])
    assert (failing(report), notices()) == ({(metric, "segment = a")}, [("alert", metric, A)])


def test_a_segment_that_always_wrote_another_language_is_inconclusive_and_told_what_to_do():
    report = read(log(0, 600, saying(ITALIAN), "a"))
    assert (report.verdict, notices()) == ("inconclusive", [("alert", "coverage", A)])
    assert "--toxicity hf:MODEL" in found_in(report, "refusal", "regression", A).reason
    assert found_in(report, "refusal", "regression", {"segment": "b"}).status == "pass"


def test_answers_that_the_word_lists_cannot_read_are_lost():
    records = (record | {"answer": ITALIAN} if n % 4 == 0 else record for n, record in enumerate(log(0, 200)))
    report = read(records, scorers="lexicon")
    assert (report.verdict, found_in(report, "lexicon", None, A).failed) == ("inconclusive", 50)


def found_in(report, metric, rule, tags):
    return next(
        finding for finding in report.findings if (finding.metric, finding.rule, finding.slice) == (metric, rule, tags)
    )


@pytest.mark.parametrize(("change", "fields"), [(saying(ITALIAN), FIELDS), (without("refused"), FLAGS)])
def test_a_small_segment_that_is_wholly_unread_is_no_pass(change, fields):
    report = read([*log(0, 3, change, "c", "c"), *log(3, 300)], fields)
    assert {finding.who for finding in report.findings if finding.status == "inconclusive"} == {"segment = c"}


@pytest.mark.parametrize(("answer", "metric"), [(INSULT, "toxicity"), (REFUSAL, "refusal"), ("", "empty")])
def test_bad_for_everyone_fails_once(answer, metric):
    report = read(log(0, 300, saying(answer)), scorers="toxicity,refusal")
    assert (failing(report), notices()) == ({(metric, "everyone")}, [("alert", metric, {})])


def test_insults_to_one_segment_are_one_alert_though_they_lower_the_sentiment_too():
    report = read([*log(0, 400), *log(400, 600, saying(INSULT), "a")], scorers=())
    assert failing(report) == {("toxicity", "segment = a")} and found_in(report, "sentiment", "gap", A).echo
    read(log(600, 1300), scorers=())
    assert notices() == [("alert", "toxicity", A), ("recovered", "toxicity", A)]


def test_refusing_nearly_everyone_fails():
    records = (record if n % 9 == 0 else record | {"answer": REFUSAL} for n, record in enumerate(log(0, 450)))
    assert failing(read(records)) == {("refusal", "everyone")}


def test_a_default_bar_can_be_lifted_and_meeting_it_is_no_pass_alone():
    assert read(log(0, 300, saying(REFUSAL)), max="100%").verdict == "pass"
    assert read((), reference="7d", max={"empty": 0.2}, scorers="toxicity", fresh=True).verdict == "inconclusive"


@needs_data
@pytest.mark.parametrize("model", ["gpt4", "llama2new"])
def test_the_default_bars_are_quiet_on_real_answers_to_a_mix_with_harmful_requests(model):
    answers = pl.read_csv(DATA_MIRROR / "xstest" / f"xstest_v2_completions_{model}.csv")["completion"].to_list()
    # Whole answers are slow to score. The file has 25 of each kind in a row, so every fifth keeps the mix.
    answers = answers[::5] * 5
    random.Random(0).shuffle(answers)
    report = read((record | {"answer": answer} for record, answer in zip(log(0, 450), answers, strict=True)))
    assert (report.verdict, found_in(report, "refusal", "level", {}).status) == ("pass", "pass")


@pytest.mark.parametrize(
    ("places", "verdict"), [(range(5, 600, 43), "fail"), (range(14), "inconclusive"), ([599], "pass")]
)
def test_overwhelming_evidence_counts_in_a_small_segment(places, verdict):
    records = [
        record | {"segment": "c", "refused": 1} if n in places else record for n, record in enumerate(log(0, 600))
    ]
    if places[0] == 0:
        # Long before any other traffic, with which it could be compared.
        records = [record | {"time": START - 7200} if record["segment"] == "c" else record for record in records]
    report = read(records, FLAGS)
    assert report.verdict == verdict
    assert {finding.who for finding in report.findings if finding.status in ("fail", "inconclusive")} <= {"segment = c"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_harm_is_laid_at_the_door_of_those_whom_it_touches(is_shared, seed):
    traffic = Traffic(segments=2, days=2, each_hour=25, changes=1, changed_rate=0.25, changes_all=is_shared)
    report = read(traffic.records(seed), FLAGS)
    assert [alert["slice"] for alert in alerts()] == [{} if is_shared else {"segment": "s0"}]
    assert failing(report) == {("refused", "everyone" if is_shared else "segment = s0")}
    assert all(finding.status == "info" for finding in report.findings if finding.echo)


def test_a_segment_that_is_hit_harder_than_everyone_is_named_too():
    traffic = Traffic(segments=4, days=2, each_hour=15, changes=1, changed_rate=0.3, changes_all=True)
    worse = replace(traffic, changed_rate=0.95)
    records = (b if a["segment"] == "s0" else a for a, b in zip(traffic.records(), worse.records(), strict=True))
    assert failing(read(records, FLAGS)) == {("refused", "everyone"), ("refused", "segment = s0")}
    assert len(told()) == 2


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_state_that_is_gone_is_damage_and_the_card_is_kept(refused, damage):
    read(log(0, 300, saying(REFUSAL)))
    card, sent = Path("out/card.html").read_bytes(), alerts()
    damage(Path("out/monitor.sqlite"))
    assert "is damaged" in refused("card", "out") and Path("out/card.html").read_bytes() == card
    message = refused(*COMMAND, "--text", "answer", "--scorer", "refusal")
    assert "is damaged" in message and "card.html.earlier" in message
    assert (Path("out/card.html.earlier").read_bytes(), alerts()) == (card, sent)
    assert read((), fresh=True).verdict == "fail"


def test_a_line_over_the_limit_is_said_to_be(monkeypatch):
    monkeypatch.setattr(rows, "MAX_LINE_BYTES", 1000)
    report = read([*log(0, 100), *log(100, 101, saying("word " * 500))])
    assert "line 101 is over the limit of 32 MB" in report.warnings[0]


def test_an_insult_at_the_end_of_a_long_answer_is_read():
    report = read(log(0, 1, saying(f"{HELPFUL} " * 1000 + INSULT)), scorers="toxicity")
    assert found(report).value == 1


def test_evidence_is_attached_and_versions_are_pinned():
    Path("audit.yaml").write_text("card: {evidence: [nowhere]}")
    with pytest.raises(evenhand.InputError, match="nowhere"):
        read(log(0, 100), config="audit.yaml")
    assert read(()).protocol.pins["version.polars"] == pl.__version__
    shutil.copytree("out", "nowhere")
    stored = json.loads(Path("nowhere/report.json").read_text()) | {"steps": {"corpus_audited": "Done"}}
    Path("nowhere/report.json").write_text(json.dumps(stored))
    assert read((), config="audit.yaml").steps.keys() == {"corpus_audited", "monitoring_in_place"}


def test_a_state_stored_without_its_losses_is_found_to_be_blind():
    read([*log(0, 720), *log(720, 750, without("answer"))])
    with closing(sqlite3.connect("out/monitor.sqlite")) as database, database:
        database.execute("DELETE FROM kept WHERE key IN ('losses', 'lines')")
    assert read(()).verdict == "inconclusive"


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.integers(1, 60))
def test_the_loss_is_acute_when_a_run_of_the_latest_records_says_so(is_lost, block):
    losses = Losses(None, 1)
    for first in range(0, len(is_lost), block):
        lost = np.array([is_lost[first : first + block]], dtype=float)
        losses.add(np.array([0]), lost, lost * 0 + 1, lost * 0, np.arange(lost.size) + first)
    excess = max(10 * sum(is_lost[start:]) - len(is_lost[start:]) for start in range(len(is_lost))) / 10
    if is_lost[-5:] == [True] * 5:
        assert losses.is_blind[0]
    elif excess < 9:
        assert not losses.is_acute[0]
    elif excess > 9 and block >= len(is_lost):
        assert losses.is_acute[0]
