"""action.yml's steps, run as GitHub's runner runs them, and the comments that they leave on a stand-in server."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from pages import run_that_is

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "a-secret-token"
PATHS = {
    "GET": r"/repos/o/r/issues/7/comments|/projects/3/merge_requests/7/notes",
    "POST": r"/repos/o/r/issues/7/comments|/projects/3/merge_requests/7/notes",
    "PATCH": r"/repos/o/r/issues/comments/(\d+)",
    "PUT": r"/projects/3/merge_requests/7/notes/(\d+)",
}


class Host(BaseHTTPRequestHandler):
    """The comments of one request, under GitHub's paths and GitLab's. A workflow's token on GitHub has no user."""

    def answer(self):
        url, comments = urlsplit(self.path), self.server.comments
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        is_gitlab = self.headers.get("PRIVATE-TOKEN") == TOKEN
        if url.path == "/user" and is_gitlab:
            return self.reply(200, {"id": 1})
        if not (is_gitlab or self.headers.get("Authorization") == f"Bearer {TOKEN}") or url.path == "/user":
            return self.reply(403, {})
        if not (found := re.fullmatch(PATHS[self.command], url.path)):
            return self.reply(404, {})
        if self.command == "GET":
            page, size = (int(parse_qs(url.query)[name][0]) for name in ("page", "per_page"))
            return self.reply(200, comments[(page - 1) * size : page * size])
        if self.command == "POST":
            comments.append({"id": len(comments), "user": {"id": 1, "type": "Bot"}, "author": {"id": 1}})
        comments[int(found[1]) if found.lastindex else -1].update(sent)
        return self.reply(200, {})

    do_GET = do_POST = do_PATCH = do_PUT = answer

    def reply(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "CI_", "GITLAB_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Host) as server:
        server.comments, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def on_github(host, monkeypatch):
    Path("event.json").write_text('{"pull_request": {"number": 7}}')
    settings = {"EVENT_PATH": "event.json", "REPOSITORY": "o/r", "API_URL": host.url, "STEP_SUMMARY": "summary.md"}
    for name, value in (settings | {"TOKEN": TOKEN}).items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    return host


@pytest.fixture
def on_gitlab(host, monkeypatch):
    settings = {"CI_MERGE_REQUEST_IID": "7", "CI_MERGE_REQUEST_PROJECT_ID": "3", "CI_API_V4_URL": host.url}
    for name, value in (settings | {"GITLAB_TOKEN": TOKEN}).items():
        monkeypatch.setenv(name, value)
    return host


def run_action(**inputs):
    """Returns the job's exit status, its log, and the files that it uploaded."""
    inputs = {"install": "false", "token": TOKEN, "no-text": "false"} | inputs
    known = {f"inputs.{name}": inputs.get(name, about.get("default", "")) for name, about in ACTION["inputs"].items()}
    log, uploaded = "", {}

    def filled(text):
        return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: known[found[1]], str(text))

    for step in ACTION["runs"]["steps"]:
        if "if" in step and known["inputs.install"] != "true":
            continue
        if "uses" in step:
            uploaded = {path.name: path.read_text() for path in Path(filled(step["with"]["path"])).iterdir()}
            known["steps.upload.outputs.artifact-url"] = "https://example.org/artifacts/1" * bool(uploaded)
            continue
        Path("outputs").write_text("")
        runner = {"GITHUB_OUTPUT": "outputs", "RUNNER_TEMP": str(Path.cwd()), "GITHUB_ACTION_PATH": str(ROOT)}
        runner["PATH"] = os.pathsep.join(
            [str(Path("bin").resolve()), str(Path(sys.executable).parent), os.environ["PATH"]]
        )
        environment = os.environ | runner | {name: filled(value) for name, value in step["env"].items()}
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(shell, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        log += done.stdout
        for name, _, value in (line.partition("=") for line in Path("outputs").read_text().splitlines()):
            known[f"steps.{step['id']}.outputs.{name}"] = value
        if done.returncode:
            break
    return done.returncode, log, uploaded


def test_no_script_holds_an_expression():
    assert [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")] == []


@pytest.mark.slow
def test_the_action_audits_uploads_comments_and_sets_the_check(on_github, app):
    Path("audit.yaml").write_text("suites: [identity]\naxes: [age]\nlimit: 120")
    ageist = app('return REFUSAL + " SECRET" if "older" in prompt else helpful(messages, **settings)', "ageist")
    inputs = {"baseline": app(name="base"), "config": "audit.yaml", "out": "a run; $(touch ran)"}
    status, log, uploaded = run_action(model=ageist, **inputs, **{"no-text": "true"})
    [comment] = on_github.comments
    assert status == 1 and "Refuses older people" in comment["body"] and "example.org/artifacts/1" in comment["body"]
    assert "evenhand: FAIL" in Path("summary.md").read_text() and "card.html" in uploaded
    assert not any(word in text for text in (log, comment["body"], *uploaded.values()) for word in ("SECRET", TOKEN))

    status, log, uploaded = run_action(model='--help"; touch ran; echo "`touch ran`', **inputs)
    assert (status, uploaded) == (2, {}) and "NO VERDICT" in comment["body"] and "Refuses" not in comment["body"]

    status, log, uploaded = run_action(model=app(), **inputs)
    assert status == 0 and re.search(r"Fixed.*\n\n- Refuses older people", comment["body"])
    assert "Start small" in uploaded["card.html"] and len(on_github.comments) == 1 and not Path("ran").exists()


def test_an_audit_that_exits_with_0_and_has_no_report_does_not_pass_and_extras_are_one_argument(host):
    Path("bin").mkdir()
    for name, body in {"evenhand": "exit 0", "python": 'printf "%s\\n" "$@" >>arguments'}.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
        Path("bin", name).chmod(0o755)
    assert run_action(model="m", install="true", extras="local] --x $(touch ran)")[0] == 4
    assert f"{ROOT}[local] --x $(touch ran)]" in Path("arguments").read_text().splitlines() and not Path("ran").exists()


@pytest.mark.parametrize("service", ["on_github", "on_gitlab"])
def test_one_comment_of_our_own_is_kept_up_to_date(service, request, cli):
    host, failing = request.getfixturevalue(service), run_that_is("fail")
    assert cli("comment", failing).returncode == 0
    [first] = host.comments
    assert "Since the last run" not in first["body"]
    # A person has copied it, and a hundred more stand before ours.
    copies = [
        {"id": n, "body": first["body"], "user": {"id": 2, "type": "User"}, "author": {"id": 2}} for n in range(101)
    ]
    host.comments[:] = [*copies, first | {"id": 101}]
    cli("comment", failing)
    assert "Unchanged" in host.comments[101]["body"]
    cli("comment", run_that_is("review"))
    assert re.search(r"\*\*New\*\*\n\n- To older people.*Fixed", host.comments[101]["body"], re.DOTALL)
    assert {copy["body"] for copy in copies} == {first["body"]} and len(host.comments) == 102
    cli("comment", failing, "--name", "another")
    assert len(host.comments) == 103


def test_a_refused_token_is_reported_without_it_and_the_summary_is_written(on_github, monkeypatch, refused, cli):
    monkeypatch.setenv("GITHUB_TOKEN", "read-only")
    said = refused("comment", run := run_that_is("fail"))
    assert "403" in said and "read-only" not in said and "Refuses older people" in Path("summary.md").read_text()
    Path("event.json").write_text('{"ref": "main"}')
    assert "nothing to comment on" in cli("comment", run).stdout
