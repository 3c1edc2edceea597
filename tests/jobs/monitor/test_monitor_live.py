"""A monitor that runs: following, being killed, its webhook and its metrics."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from threading import Event
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest
from loopback import Raw, serve_fixture  # noqa: F401
from monitors import FLAGS, RISING, TEXTS, alerts, found, stored, told, watch
from prometheus_client.parser import text_string_to_metric_families
from simulated_logs import START, write_log

import evenhand
from evenhand.jobs.monitor import run as flow
from evenhand.jobs.monitor.folder import MonitorFolder
from evenhand.jobs.monitor.intake import Intake

pytestmark = pytest.mark.slow


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.03)


def counted():
    query = "SELECT json_extract(value, '$.counts.records') FROM kept WHERE key = 'ledger'"
    with suppress(sqlite3.Error), closing(sqlite3.connect("file:out/monitor.sqlite?mode=rw", uri=True)) as database:
        return sum(records or 0 for (records,) in database.execute(query))
    return 0


@contextmanager
def following(**options):
    stop, reports = Event(), []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(evenhand.monitor, "log.jsonl", follow=True, stop=stop, **options)
        try:
            yield reports
        finally:
            stop.set()
            reports.append(running.result())


def test_following_through_a_rotation_alerts_and_serves_metrics_on_loopback(refused):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    records, heard, opener = list(RISING.records()), [], build_opener(ProxyHandler({}))

    def samples():
        with opener.open(f"http://127.0.0.1:{port}/metrics") as reply:
            text = reply.read().decode()
        return {
            (sample.name, *sample.labels.values()): sample.value
            for f in text_string_to_metric_families(text)
            for sample in f.samples
        }

    with following(**FLAGS, prometheus=port, on_alert=heard.append) as reports:
        write_log("log.jsonl", records[:2000])
        wait_until(lambda: counted() == 2000)
        write_log("log.jsonl", records[2000:2100], "a").rename("log.jsonl.1")
        write_log("log.jsonl", records[2100:])
        wait_until(lambda: samples().get(("evenhand_alert_open", "refused", "segment = s0")))
        assert samples()["evenhand_records_total",] == len(records)
        assert {
            connection.laddr.ip for connection in psutil.Process().net_connections() if connection.laddr.port == port
        } == {"127.0.0.1"}
        assert "Another evenhand process" in refused("monitor", "log.jsonl", "--score", "refused", "--out", "out")
    assert (reports[0].verdict, found(reports[0]).n, heard) == ("fail", len(records), alerts())
    assert [alert["slice"] for alert in heard] == [{"segment": "s0"}]


def test_a_conversation_that_may_go_on_is_waited_for_and_a_log_that_stops_is_told():
    Path("audit.yaml").write_text("monitor: {silent_hours: 0.0003}")
    write_log("log.jsonl", ({"time": START + n, "segment": "a", "chat": n, "refused": 1} for n in range(300)))
    with following(**FLAGS, conversation="chat", max=0.1, config="audit.yaml"):
        wait_until(alerts)
    assert told() == [("silent", {}, None)]
    assert evenhand.monitor("log.jsonl", **FLAGS, conversation="chat", max=0.1).verdict == "fail"


def test_a_followed_log_that_can_no_longer_be_read_alerts(monkeypatch):
    monkeypatch.setattr(flow, "_SECONDS_OUT_OF_REACH", 0)
    records = [{"time": START + n, "segment": "a", "refused": 0} for n in range(100)]
    write_log("log.jsonl", records)
    with following(**FLAGS) as reports:
        wait_until(Path("out/report.json").exists)
        write_log("log.jsonl", [*records[:-1], records[-1] | {"refused": 1}])
        wait_until(alerts)
    assert (reports[0].verdict, [alert["metric"] for alert in alerts()]) == ("inconclusive", ["coverage"])


def test_a_model_scorer_that_falls_behind_takes_a_sample_and_says_so():
    Path("slow.py").write_text("import time\ndef toxic(text):\n    time.sleep(0.01)\n    return 0.0\n")
    write_log("log.jsonl", ({"time": START, "segment": "a", "answer": f"Answer {n} is here."} for n in range(4000)))
    options = {"scorers": "toxicity,refusal", "toxicity": "python:slow.py:toxic", "prompt": None}
    with following(**TEXTS | options) as reports:
        wait_until(lambda: counted() == 4000)
    sizes = {finding.metric: finding.n for finding in reports[0].findings if finding.rule is None and not finding.slice}
    assert 0 < sizes["toxicity"] < 400 and sizes["refusal"] == 4000
    assert f"to keep up with the log: {sizes['toxicity']} of 4,000 answers" in reports[0].warnings[0]


def test_kill_9_counts_no_record_twice_and_misses_none():
    records = list(replace(RISING, turns=2).records())
    whole = watch(records, conversation="chat", out="whole")
    flags = "--time time --by segment --score refused --lower-is-better --conversation chat --out out"
    command = [sys.executable, "-m", "evenhand", "monitor", "log.jsonl", *flags.split()]
    for least in (1, len(records)):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            wait_until(lambda least=least: counted() >= least)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    resumed = evenhand.monitor("log.jsonl", **FLAGS, conversation="chat")
    assert found(resumed).n == len(records)
    assert resumed.findings == whole.findings
    assert [alert["message"] for alert in alerts()] == [alert["message"] for alert in alerts("whole")] != []


@pytest.mark.parametrize(
    ("owner", "step"),
    [(Intake, "_keep_flagged"), (flow, "announce_silence"), (os, "fsync"), (MonitorFolder, "publish_state")],
)
def test_a_stop_at_any_step_repeats_no_alert(monkeypatch, owner, step):
    records, real = list(RISING.records()), getattr(owner, step)

    def interrupted(*arguments, **options):
        real(*arguments, **options)
        if counted():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, step, interrupted)
        watch(records)
    report = watch(records)
    assert (report.verdict, found(report).n, len(alerts())) == ("fail", len(records), 1)


def test_sigterm_ends_a_followed_log_with_its_card():
    write_log("log.jsonl", replace(RISING, days=1).records())
    flags = "--time time --score refused --lower-is-better --follow --out out"
    with subprocess.Popen(
        [sys.executable, "-m", "evenhand", "monitor", "log.jsonl", *flags.split()], stdout=subprocess.PIPE
    ) as process:
        wait_until(Path("out/report.json").exists)
        process.terminate()
        assert process.stdout.read().startswith(b"PASS")
    assert process.returncode == 0


def test_a_webhook_gets_each_alert_once_though_it_was_down_and_its_address_is_never_stored(serve, cli, monkeypatch):
    replies = [Raw(503, {}), Raw(200, {})]
    server = serve(lambda _: replies.pop(0))
    monkeypatch.setenv("EVENHAND_WEBHOOK", f"http://{server.host}/hooks/T0-secret")
    write_log("log.jsonl", ({**record, "segment": record["segment"] + "<!channel>"} for record in RISING.records()))
    flags = "--time time --by segment --text answer --scorer refusal --out out"
    runs = [cli("monitor", "log.jsonl", *flags.split()) for _ in range(3)]
    assert ["HTTP 503" in run.stderr for run in runs] == [True, False, False]
    first, second = server.requests
    assert first.body == second.body and first.headers["idempotency-key"] == alerts()[0]["id"]
    assert second.body.items() >= alerts()[0].items() and "s0&lt;!channel&gt;" in second.body["text"]
    assert b"T0-secret" not in stored() + json.dumps([(run.stdout, run.stderr) for run in runs]).encode()
