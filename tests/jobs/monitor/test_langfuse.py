"""Langfuse's own client, against a loopback server that keeps to its API."""

import base64
import json
import sys
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

import pytest
from loopback import Raw, serve_fixture  # noqa: F401
from monitors import found, stored
from simulated_logs import HELPFUL, REFUSAL

import evenhand

PUBLIC, SECRET = "pk-lf-1234", "sk-lf-Zq81LmWx4Rt7Yb20"
OPTIONS = {"by": "metadata.language", "scorers": "refusal,sentiment", "out": "out"}
COMMAND = ("monitor", "langfuse:", "--scorer", "refusal", "--out", "out")


class Project:
    def __init__(self):
        self.observations, self.scores, self.score_replies, self.faults = [], {}, [], {}

    def add(self, amount, seconds_ago=3600, **fields):
        for _ in range(amount):
            n = len(self.observations)
            start = datetime.fromtimestamp(time.time() - seconds_ago, UTC).isoformat(timespec="milliseconds")
            observation = {
                "id": f"o{n}",
                "traceId": f"t{n}",
                "projectId": "p",
                "type": "GENERATION",
                "sessionId": f"s{n // 2}",
            }
            observation |= {"startTime": start, "endTime": start, "metadata": {"language": "ab"[n % 2]}}
            observation |= {
                "input": json.dumps([{"role": "user", "content": f"Question {n}?"}]),
                "output": HELPFUL if n % 4 else REFUSAL,
            }
            self.observations.append(observation | fields)

    def reply(self, request):
        url = urlsplit(request.path)
        if request.headers["authorization"] != "Basic " + base64.b64encode(f"{PUBLIC}:{SECRET}".encode()).decode():
            return Raw(401, {"message": "Invalid credentials"})
        if url.path == "/api/public/scores":
            reply = self.score_replies.pop(0) if self.score_replies else Raw(202, {"message": "Accepted"})
            self.scores |= {(score["id"], score["timestamp"]): score for score in request.body if reply.status == 202}
            return reply
        return self.page(dict(parse_qsl(url.query))) if url.path == "/api/public/v2/observations" else Raw(404, {})

    def page(self, query):
        """Newest first, 25 at a time, and every other page is empty."""
        number = int(query.get("cursor", 0))
        if number in self.faults:
            return self.faults[number]
        first, end = (datetime.fromisoformat(query[name]) for name in ("fromStartTime", "toStartTime"))
        chosen = [
            observation
            for observation in self.observations
            if first <= datetime.fromisoformat(observation["startTime"]) < end
        ]
        chosen = sorted(
            (observation for observation in chosen if observation["type"] == query["type"]),
            key=lambda observation: observation["startTime"],
        )[::-1]
        hidden = () if "io" in query.get("fields", "").split(",") else ("input", "output")
        data = [] if number % 2 else chosen[number // 2 * 25 :][:25]
        data = [{key: value for key, value in observation.items() if key not in hidden} for observation in data]
        return {"data": data, "meta": {"cursor": str(number + 1)} if (number // 2 + 1) * 25 < len(chosen) else {}}


@pytest.fixture
def project(serve, monkeypatch):
    project = Project()
    project.server = serve(project.reply)
    for name, value in {
        "PUBLIC_KEY": PUBLIC,
        "SECRET_KEY": SECRET,
        "BASE_URL": f"http://{project.server.host}",
    }.items():
        monkeypatch.setenv(f"LANGFUSE_{name}", value)
    monkeypatch.setattr("langfuse.api.core.http_client._retry_timeout", lambda **_: 0)
    return project


def refusals(report):
    figure = next(finding for finding in report.findings if finding.metric == "refusal")
    return figure.n, figure.clusters, figure.value


def test_it_reads_past_empty_pages_and_takes_each_generation_once(project):
    project.add(56)
    project.add(4, seconds_ago=60)
    project.add(4, type="SPAN")
    assert refusals(evenhand.monitor("langfuse:", **OPTIONS)) == (60, 30, 0.25)
    # These reach Langfuse late, and one is still being written.
    project.add(4, seconds_ago=300)
    project.add(1, seconds_ago=5, endTime=None, output=None)
    report = evenhand.monitor("langfuse:", **OPTIONS)
    assert (refusals(report), report.findings[0].failed) == ((64, 32, 0.25), 0)
    project.observations[-1] |= {"output": HELPFUL, "endTime": project.observations[-1]["startTime"]}
    assert refusals(evenhand.monitor("langfuse:", **OPTIONS))[0] == 65
    assert not project.scores and SECRET.encode() not in stored()


def test_a_read_that_breaks_off_loses_nothing(project, refused):
    project.add(80)
    project.faults[2] = Raw(503, {})
    assert "HTTP 503" in refused(*COMMAND)
    project.faults.clear()
    assert found(evenhand.monitor("langfuse:", scorers="refusal", out="out")).n == 80


def test_scores_go_back_once_confirmed_and_a_second_monitor_replaces_them(project, refused):
    project.add(40)
    project.score_replies = [Raw(500, {})] * 3
    assert "scores are kept" in refused(*COMMAND, "--write-scores") and not project.scores
    report = evenhand.monitor("langfuse:", scorers="refusal", out="out", write_scores=True)
    assert "Langfuse accepted 40 scores, and rejected 0." in report.warnings
    evenhand.monitor("langfuse:", **OPTIONS, write_scores=True, fresh=True)
    written = [
        (score["traceId"], score["observationId"], score["name"], score["dataType"], score["value"])
        for score in project.scores.values()
    ]
    assert {score for score in written if score[2] == "evenhand_refusal"} == {
        (f"t{n}", f"o{n}", "evenhand_refusal", "BOOLEAN", n % 4 == 0) for n in range(40)
    }
    assert len(written) == 40 + 30


def test_a_score_goes_to_its_generations_environment_also_from_a_later_run(project, refused):
    project.add(2, environment="staging")
    project.add(1)
    project.score_replies = [Raw(500, {})] * 3
    refused(*COMMAND, "--write-scores")
    evenhand.monitor("langfuse:", scorers="refusal", out="out", write_scores=True)
    environments = {score["observationId"]: score["environment"] for score in project.scores.values()}
    assert environments == {"o0": "staging", "o1": "staging", "o2": "default"}


def test_a_batch_that_was_taken_in_part_is_not_sent_again(project):
    project.add(40)
    project.score_replies = [Raw(207, {"accepted": 38, "rejected": 2, "errors": [{"message": "Bad value"}]})]
    for _ in range(2):
        report = evenhand.monitor("langfuse:", scorers="refusal", out="out", write_scores=True)
    assert "Langfuse accepted 38 scores, and rejected 2." in report.warnings
    assert sum(request.path == "/api/public/scores" for request in project.server.requests) == 1


def test_wrong_keys_an_old_server_and_a_missing_extra_each_get_a_message(project, refused, monkeypatch):
    project.faults[0] = Raw(404, {})
    assert "version 4.59 or later" in refused(*COMMAND)
    project.faults[0] = Raw(200, b"<html>Sign in</html>")
    assert "Check LANGFUSE_BASE_URL" in refused(*COMMAND)
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong")
    assert "HTTP 401" in (message := refused(*COMMAND)) and "sk-lf" not in message
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    assert "Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY" in refused(*COMMAND)
    monkeypatch.delitem(sys.modules, "evenhand.inputs.logs.langfuse")
    monkeypatch.setitem(sys.modules, "langfuse.api.client", None)
    assert "pip install '.[langfuse]'" in refused(*COMMAND)
