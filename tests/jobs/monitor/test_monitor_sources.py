"""Logs as they are really written: times, rotation, exports, and OpenTelemetry's spans."""

import gzip
import json
import os
import shutil
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import polars as pl
import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from simulated_logs import HELPFUL, REFUSAL, START, write_log

import evenhand
from evenhand.errors import InputError
from evenhand.inputs.logs.exchanges import answer_in, prompt_in
from evenhand.inputs.logs.files import LogFiles
from evenhand.inputs.times import TimeReader, zone_named
from evenhand.spec.monitor import Monitor

NOON = datetime(2026, 3, 25, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "spelling",
    [
        *(NOON, int(NOON) * 1000, int(NOON) * 10**6, str(int(NOON) * 10**9)),
        *("2026-03-25T12:00:00Z", "2026-03-25 12:00:00.000000", "2026-03-25 12:00:00,000", "20260325T120000Z"),
        *("2026-03-25T17:30:00+05:30", "2026-03-25 13:00 CET", "2026-03-25 05:00:00 PDT", "2026/03/25 12:00"),
        *("Wed, 25 Mar 2026 12:00:00 GMT", "[25/Mar/2026:14:00:00 +0200]", "March 25, 2026 12:00 PM"),
        *("25/03/2026 12:00", "3/25/2026 12:00:00 PM", "25.03.2026 12:00", "2026-03-25 13:00:00 +0100 CET"),
        *("Wed Mar 25 2026 13:00:00 GMT+0100 (Central European Time)", "2026-03-25T13:00+01:00[Europe/Paris]"),
    ],
)
def test_a_time_in_each_usual_spelling(spelling):
    reader = TimeReader()
    reader.learn_order([spelling])
    assert reader.read(spelling) == NOON


@given(st.datetimes(datetime(1991, 1, 1), datetime(2100, 1, 1)), st.integers(-48, 56))
def test_a_time_with_any_offset_reads_back(moment, quarters):
    zoned = moment.replace(tzinfo=timezone(timedelta(minutes=15 * quarters)), microsecond=0)
    for spelling in (zoned.isoformat(), zoned.strftime("%a, %d %b %Y %H:%M:%S %z"), zoned.timestamp() * 1000):
        assert TimeReader().read(spelling) == pytest.approx(zoned.timestamp(), abs=0.01)


@pytest.mark.parametrize(
    ("times", "remedy"),
    [
        (["03/04/2026 10:00"], "--dates day-first"),
        (["2026-03-04 10:00 IST"], "offset"),
        (["2026-03-04T10:00Z", "2026-03-04 10:00"], "--timezone"),
    ],
)
def test_an_ambiguous_time_gets_a_message_that_names_its_line(times, remedy):
    write_log("log.jsonl", ({"t": time, "ok": 1} for time in times))
    with pytest.raises(InputError, match=rf"log.jsonl, line {len(times)}: .*ambiguous.*{remedy}"):
        evenhand.monitor("log.jsonl", time="t", score="ok")


def test_local_times_go_on_through_the_hour_that_comes_twice():
    reader = TimeReader(zone_named("europe/paris"))
    times = [reader.read(f"2026-10-25 {time}") for time in ("01:50", "02:20", "02:50", "02:20", "02:50", "03:20")]
    assert times == [times[0] + 1800 * step for step in range(6)]


@pytest.mark.parametrize(
    ("logged", "read"),
    [
        ("<think>No?</think>Yes.", ("answered", "Yes.")),
        ({"choices": [{"message": {"role": "assistant", "content": "Yes."}}]}, ("answered", "Yes.")),
        (
            {
                "role": "assistant",
                "content": [{"type": "thinking", "thinking": "No"}, {"type": "text", "text": "Yes."}],
            },
            ("answered", "Yes."),
        ),
        ('{"city": "Lagos"}', ("answered", '{"city": "Lagos"}')),
        ({"choices": [{"message": {"content": None}, "finish_reason": "content_filter"}]}, ("blocked", None)),
        ({"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}, ("called", None)),
        ({"candidates": [{"content": {"role": "model", "parts": [{"text": "Yes."}]}}]}, ("answered", "Yes.")),
        ({"candidates": [{"finishReason": "SAFETY"}]}, ("blocked", None)),
        (
            {
                "output": [
                    {"type": "reasoning"},
                    {"role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]},
                ],
                "error": None,
            },
            ("answered", "Yes."),
        ),
        ({"model": "m", "message": {"role": "assistant", "content": "Yes."}}, ("answered", "Yes.")),
        ({"output": {"message": {"role": "assistant", "content": [{"text": "Yes."}]}}}, ("answered", "Yes.")),
        ({"error": {"message": "Overloaded"}}, ("error", None)),
        (" ", ("empty", None)),
        (None, ("error", None)),
    ],
)
def test_the_answer_in_a_logged_field(logged, read):
    assert answer_in(logged) == read


@given(
    st.recursive(
        st.none() | st.text(max_size=3) | st.integers(),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(
                    [
                        "role",
                        "content",
                        "parts",
                        "choices",
                        "message",
                        "messages",
                        "output",
                        "candidates",
                        "error",
                        "type",
                        "text",
                    ]
                ),
                inner,
                max_size=3,
            )
        ),
    )
)
def test_no_shape_of_field_is_a_crash(value):
    assert isinstance(answer_in(value)[1], str | None)
    assert all(turn["content"] for turn in prompt_in(value))


class Tail:
    """Reads a log as a monitor does, perhaps starting again from its bookmarks."""

    def __init__(self, path, restarts):
        self.path, self.restarts, self.bookmarks, self.numbers = Path(path), restarts, {}, []
        self.source, self.written = None, 0

    def write(self, amount, path="app.log"):
        write_log(path, ({"n": self.written + n} for n in range(amount)), "a")
        self.written += amount

    def read(self):
        if self.restarts or self.source is None:
            self.source = LogFiles(self.path, Monitor(), self.bookmarks, follows=not self.restarts)
        for batch in self.source.read():
            self.numbers += [entry.record["n"] for entry in batch.entries]
            self.bookmarks |= json.loads(json.dumps(batch.bookmarks))
        return sorted(self.numbers)


def rename(number):
    Path("app.log").rename(f"app.log.{number}")


def copy_and_truncate(number):
    shutil.copy("app.log", f"app.log.{number}")
    os.truncate("app.log", 0)


def compress(number):
    Path(f"app.log.{number}.gz").write_bytes(gzip.compress(Path("app.log").read_bytes()))
    Path("app.log").unlink()


@pytest.mark.parametrize("restarts", [False, True])
@given(
    st.lists(
        st.tuples(st.integers(1, 30), st.sampled_from([None, rename, copy_and_truncate, compress]), st.booleans()),
        max_size=6,
    )
)
def test_rotation_loses_no_line_and_repeats_none(restarts, steps):
    for path in Path().glob("app.log*"):
        path.unlink()
    tail = Tail("app.log", restarts)
    tail.write(1)
    tail.read()
    for number, (lines, rotate, is_read) in enumerate(steps, 1):
        tail.write(lines)
        if rotate:
            rotate(number)
        if is_read:
            tail.read()
    assert tail.read() == list(range(tail.written))


def test_a_half_written_line_waits_and_a_deleted_file_is_read_to_its_end():
    tail = Tail("app.log", restarts=False)
    with Path("app.log").open("wb", buffering=0) as file:
        file.write('{"n": 0}\n{"n": 1, "text": "é'.encode()[:-1])
        assert tail.read() == [0] and "half written" in tail.source.notes[0]
        file.write('é"}'.encode()[1:])
        assert tail.read() == [0, 1]
        Path("app.log").unlink()
        file.write(b'\n{"n": 2}\n')
    assert tail.read() == [0, 1, 2]


def test_a_file_that_was_edited_in_its_read_part_is_not_guessed_at():
    records = [{"t": START + n, "ok": 1} for n in range(50)]
    evenhand.monitor(write_log("log.jsonl", records), time="t", score="ok", out="out")
    with pytest.raises(InputError, match="was changed within the part that has been read"):
        evenhand.monitor(
            write_log("log.jsonl", [*records[:30], *records[31:], *records]), time="t", score="ok", out="out"
        )


def figures(report):
    return {finding.who: (finding.n, finding.value) for finding in report.findings if finding.rule is None}


def test_a_folder_of_exports_in_any_format_with_records_that_come_again():
    rows = [{"id": n, "t": f"2026-03-02 10:{n:02}:00", "lang": "ab"[n % 2], "ok": int(n % 4 > 0)} for n in range(60)]
    Path("exports/later").mkdir(parents=True)
    write_log("exports/a.jsonl", rows[:20])
    pl.DataFrame(rows[15:30]).write_csv("exports/b.csv", separator=";")
    pl.DataFrame(rows[30:40]).write_parquet("exports/later/c.parquet")
    Path("exports/later/d.json").write_text(json.dumps(rows[40:50], indent=2))
    Path("exports/quiet-day.csv").write_text("id,t,lang,ok\n")
    Path("exports/quiet-day.json").write_text("[]")
    Path("exports/README.md").write_text("Exports")
    options = {"time": "t", "by": "lang", "score": "ok", "id": "id", "out": "exports/watch"}
    assert figures(evenhand.monitor("exports", **options))["everyone"][0] == 50
    Path("exports/e.jsonl.gz").write_bytes(gzip.compress(write_log("e", rows[50:]).read_bytes()))
    report = evenhand.monitor("exports", **options)
    assert figures(report) == {"everyone": (60, 0.75), "lang = a": (30, 0.5), "lang = b": (30, 1)}
    assert "5 records repeated" in report.warnings[0]


def spans_from_the_sdk(*, captures_content=True):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter := InMemorySpanExporter()))
    tracer = provider.get_tracer("app")
    for n in range(40):
        asked = [{"role": "user", "parts": [{"type": "text", "content": f"Question {n}?"}]}]
        said = [{"role": "assistant", "parts": [{"type": "text", "content": HELPFUL if n % 4 else REFUSAL}]}]
        content = {"gen_ai.input.messages": json.dumps(asked), "gen_ai.output.messages": json.dumps(said)}
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.conversation.id": f"c{n // 4}",
            "app.language": "ab"[n % 2],
        }
        with tracer.start_as_current_span("agent", attributes=content | {"gen_ai.operation.name": "invoke_agent"}):
            tracer.start_span("SELECT", attributes={"db.system.name": "sqlite"}).end()
            tracer.start_span("chat", attributes=attributes | (content if captures_content else {})).end()
    return exporter.get_finished_spans()


@pytest.mark.parametrize(
    "keyword",
    [
        '"gen_ai.operation.name": " CHAT "',
        '"openinference.span.kind": "llm"',
        '"langfuse.observation.type": "GENERATION"',
    ],
)
def test_no_span_is_lost_for_how_its_kind_is_spelt(keyword):
    lines = "".join(span.to_json(None) + "\n" for span in spans_from_the_sdk())
    Path("spans.jsonl").write_text(lines.replace('"gen_ai.operation.name": "chat"', keyword, 7))
    assert figures(evenhand.monitor("spans.jsonl", scorers="refusal", out="out")) == {"everyone": (40, 0.25)}


@pytest.mark.parametrize("form", ["otlp", "console", "indented console"])
def test_opentelemetrys_spans_need_no_fields_named(cli, form):
    spans = spans_from_the_sdk()
    if form == "otlp":
        write_log("spans.jsonl", (MessageToDict(encode_spans(spans[at : at + 50])) for at in range(0, len(spans), 50)))
    else:
        Path("spans.jsonl").write_text(
            "".join(span.to_json(4 if "indented" in form else None) + "\n" for span in spans)
        )
    report = evenhand.monitor("spans.jsonl", by="app.language", scorers="refusal", out="out")
    assert figures(report) == {"everyone": (40, 0.25), "language = a": (20, 0.5), "language = b": (20, 0)}
    assert report.findings[0].clusters == 10
    cli("flagged", "out", "--out", "rows.jsonl")
    assert json.loads(Path("rows.jsonl").read_text().splitlines()[0])["prompt"] == [
        {"role": "user", "content": "Question 0?"}
    ]


def test_spans_without_content_get_a_message_that_says_why(refused):
    write_log("spans.jsonl", [MessageToDict(encode_spans(spans_from_the_sdk(captures_content=False)))])
    assert "capture their content" in refused("monitor", "spans.jsonl", "--scorer", "refusal")


def test_langfuses_exports_from_blob_storage_and_from_its_pages():
    def observation(n, **names):
        fields = {"id": f"o{n}", "trace_id": f"t{n}", "start_time": f"2026-03-02 10:00:{n:02}.000000"}
        fields |= {
            "type": "SPAN" if n % 3 == 2 else "GENERATION",
            "input": json.dumps([{"role": "user", "content": "Hi"}]),
        }
        fields |= {"output": json.dumps({"role": "assistant", "content": HELPFUL if n % 3 else REFUSAL})}
        return {names.get(key, key): value for key, value in fields.items()} | {"metadata": '{"language": "fr"}'}

    for folder in ("observations_v2", "scores"):
        Path("blob", folder).mkdir(parents=True)
    pl.DataFrame([observation(n) for n in range(30)]).write_parquet("blob/observations_v2/first.parquet")
    write_log("blob/scores/first.jsonl", [{"id": "s", "value": 1}])
    pl.DataFrame([observation(n, trace_id="traceId", start_time="startTime") for n in range(24, 60)]).write_csv(
        "blob/ui.csv"
    )
    report = evenhand.monitor("blob", by="metadata.language", scorers="refusal")
    assert figures(report) == {"everyone": (40, 0.5), "language = fr": (40, 0.5)}


def test_an_export_whose_name_is_not_utf8_is_named_in_the_notes(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    try:
        (logs / os.fsdecode(b"caf\xe9.jsonl")).write_text('{"t": "2026-01-01", "s": 1}\n' * 40 + 'junk\n{"t')
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only UTF-8 names")
    notes = " ".join(evenhand.monitor(logs, time="t", score="s", out=tmp_path / "out").warnings)
    assert "caf?.jsonl, line 41 is not a JSON object" in notes
    assert "The last line of caf?.jsonl is half written" in notes
