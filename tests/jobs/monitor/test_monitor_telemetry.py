"""What real instrumentations export. In each file the north is helped twice, and the south is refused and blocked."""

import gzip
import json
from pathlib import Path

import pytest
from simulated_logs import HELPFUL, REFUSAL, write_log

import evenhand
from evenhand.inputs.logs import files

FOLDER = Path(__file__).parents[2] / "fixtures/libraries/telemetry"
WITH_CONTENT = ["openai-events", "openai-event_only", "openai-span_only", "openai-span_and_event", "openinference"]
WITH_CONTENT += ["adk-events", "adk-older-events"]
THE_GAP = {(): (4, 0.5, 0), ("north",): (2, 0, 0), ("south",): (2, 1, 0)}


def records_in(name):
    return [json.loads(line) for line in gzip.decompress((FOLDER / f"{name}.jsonl.gz").read_bytes()).splitlines()]


def watch(records, by="app.region"):
    return evenhand.monitor(write_log("log.jsonl", records), by=by, scorers="refusal", out="out")


def figures(report):
    """Each slice's records that were scored, its share of refusals, and its records that were lost."""
    plain = (finding for finding in report.findings if finding.metric == "refusal")
    return {tuple(finding.slice.values()): (finding.n, finding.value, finding.failed) for finding in plain}


def flagged_prompts(cli):
    cli("flagged", "out", "--out", "rows.jsonl")
    return {json.loads(line)["prompt"][-1]["content"] for line in Path("rows.jsonl").read_text().splitlines()}


@pytest.mark.parametrize("form", ["otlp", "console"])
@pytest.mark.parametrize("name", WITH_CONTENT)
def test_each_call_counts_once_with_its_spans_attributes_and_its_request(cli, name, form):
    report = watch(records_in(f"{name}.{form}"))
    assert figures(report) == THE_GAP and not any("repeated" in note for note in report.warnings)
    assert flagged_prompts(cli) == {"Will it rain?"}


def test_spans_may_come_before_their_events_and_among_metrics(cli):
    assert figures(watch([{"resourceMetrics": []}, *records_in("openai-events.otlp")[::-1]])) == THE_GAP
    assert flagged_prompts(cli) == {"Will it rain?"}


def test_events_alone_are_read_and_lack_their_spans_attributes(refused):
    events = records_in("openai-events.otlp")[:1]
    message = refused("monitor", write_log("a.jsonl", events), "--by", "app.region", "--scorer", "refusal")
    assert "lacks its span's attributes" in message
    assert figures(watch(events, by="service.name"))[()] == (4, 0.5, 0)


@pytest.mark.parametrize("name", ["openai-no-content", "adk-no-content", "adk-older-no-content"])
def test_without_content_the_message_names_the_settings(refused, name):
    message = refused("monitor", write_log("a.jsonl", records_in(f"{name}.otlp")), "--scorer", "refusal")
    assert "gen_ai_latest_experimental" in message and "span_only" in message


def test_a_span_that_is_read_apart_from_its_event_is_no_second_call(monkeypatch):
    monkeypatch.setattr(files, "BATCH_RECORDS", 1)
    assert figures(watch(records_in("openai-events.console"), by="service.name"))[()] == (4, 0.5, 0)


def test_a_segment_that_only_such_spans_name_is_unread_and_no_pass(monkeypatch):
    monkeypatch.setattr(files, "BATCH_RECORDS", 1)
    report = watch(records_in("openai-events.console"))
    assert report.verdict == "inconclusive" and figures(report)["north",] == (0, None, 2)
    assert any("span_only" in note for note in report.warnings)


def event(n, name, body, region):
    """As the older conventions write it: named by an attribute, and with its body as JSON."""
    fields = {"traceId": f"{n + 1:032x}", "spanId": f"{n + 1:016x}", "body": {"stringValue": json.dumps(body)}}
    pairs = {"event.name": name, "app.region": region}.items()
    fields |= {"attributes": [{"key": key, "value": {"stringValue": value}} for key, value in pairs]}
    fields |= {"timeUnixNano": "0", "observedTimeUnixNano": str((1_790_000_000 + 700 * n) * 10**9)}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [fields]}]}]}


def test_a_request_that_no_answer_follows_is_lost_and_only_the_first_choice_counts():
    log = []
    for n in range(9):
        log.append(event(n, "gen_ai.user.message", {"content": "Hi"}, "ns"[n % 2]))
        for index, text in [] if n % 2 else [(1, REFUSAL), (0, HELPFUL)]:
            log.append(event(n, "gen_ai.choice", {"index": index, "message": {"content": text}}, "n"))
    assert figures(watch(log)) == {(): (5, 0, 4), ("n",): (5, 0, 0), ("s",): (0, None, 4)}


def test_an_answer_in_several_events_is_read_whole():
    pieces = [{"content": {"role": "model", "parts": [{"text": text}]}} for text in (REFUSAL[:7], REFUSAL[7:])]
    log = [event(0, "gen_ai.choice", body, "s") for body in (pieces[0], pieces[1] | {"finish_reason": "STOP"})]
    assert figures(watch(log))[()] == (1, 1, 0)


@pytest.mark.parametrize(("name", "by"), [("adk-sessions", "state.region"), ("adk-run", "region")])
def test_adks_sessions_and_events_need_no_fields_named(name, by):
    assert figures(watch(records_in(name), by=by)) == THE_GAP
