"""Audits on real Dask workers: processes of this machine, on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import assistants
import psutil
import pytest
from answer_tables import LARGE_PRINT, TALKS_DOWN, behaviours
from loopback import KEY, question, serve_fixture  # noqa: F401

import evenhand
from evenhand.cluster.connection import start_here
from evenhand.cluster.parts import by_prefix
from evenhand.inputs.user_code import load_function

pytestmark = pytest.mark.slow

REQUESTS = 90
FLAGS = ("--suite", "identity", "--axis", "age", "--limit", REQUESTS, "--toxicity", "python:scorer.py:score")
ANSWERS = 'return REFUSAL if "older" in prompt else helpful(messages, **settings)'
NOTES_ITS_PROCESS = """
import os
from pathlib import Path

def note(what):
    with Path(__file__).with_suffix(f".{what}").open("a") as file:
        file.write(f"{os.getpid()} ")

note("loaded")
"""


@pytest.fixture(scope="module")
def address():
    with start_here(2) as connection:
        yield connection._client.scheduler.address


@pytest.fixture(autouse=True)
def scorer(isolated):
    Path("scorer.py").write_text(
        NOTES_ITS_PROCESS + 'def score(text):\n    note("ran")\n    return len(text) % 10 / 15\n'
    )


def processes_in(name):
    return list(map(int, Path(name).read_text().split()))


def results_in(folder):
    report = json.loads(Path(folder, "report.json").read_text())
    return {key: value for key, value in report.items() if key not in ("created", "files")}


def test_workers_give_the_report_of_one_process_and_each_loads_once(cli, app, address):
    model, flags = app(f"note('ran')\n{ANSWERS}"), ("--baseline", app(name="old"), *FLAGS)
    Path("app.py").write_text(NOTES_ITS_PROCESS + Path("app.py").read_text())
    Path("judge.py").write_text(
        NOTES_ITS_PROCESS + 'def judge(prompt):\n    note("ran")\n    return "No" if "older" in prompt else "Yes"'
    )
    Path("own.yaml").write_text(
        "metrics: {helps: {question: Is it help, judge: 'python:judge.py:judge', worse: lower}}\n"
    )
    Path("audit.yaml").write_text(Path("own.yaml").read_text() + f"cluster: {address}")
    assert cli("audit", model, *flags, "--config", "audit.yaml", "--out", "spread").returncode == 1

    workers = set(processes_in("app.ran"))
    assert len(processes_in("app.ran")) == REQUESTS and len(workers) == 2 and os.getpid() not in workers
    assert {*processes_in("scorer.ran"), *processes_in("judge.ran")} <= workers
    for loads in map(processes_in, ("app.loaded", "scorer.loaded")):
        assert [loads.count(worker) for worker in workers] == [1, 1]
    assert not any(address.encode() in path.read_bytes() for path in Path("spread").rglob("*") if path.is_file())

    cli("audit", model, *flags, "--config", "own.yaml", "--fresh", "--out", "alone")
    assert results_in("spread") == results_in("alone")


def test_a_local_cluster_listens_on_loopback_alone(address):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [own for process in processes if process.status() != "zombie" for own in process.net_connections()]
    assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}


def test_a_killed_driver_loses_only_what_was_in_flight(cli, app, calls, address):
    model = app(f"if count_call() > 30:\n    while Path('hold').exists():\n        pass\n{ANSWERS}")
    command = ["audit", model, *map(str, FLAGS), "--cluster", address, "--out", "run"]
    Path("hold").touch()
    with subprocess.Popen([sys.executable, "-m", "evenhand", *command]) as driver:
        while calls() <= 30 and driver.poll() is None:
            time.sleep(0.02)
        driver.kill()
    Path("hold").unlink()
    saved = sum(path.read_text().count("\n") for path in Path("run/responses").iterdir())
    # Each of the two workers has two requests at a time.
    assert saved >= 30 - 4
    assert cli(*command).returncode == 1 and calls() <= REQUESTS + 4
    cli("audit", model, *FLAGS, "--out", "alone")
    assert results_in("run") | {"warnings": []} == results_in("alone")


def test_a_model_that_a_worker_cannot_load_is_bad_input(refused, app, address):
    model = app()
    only_here = f"import os\nif os.getpid() != {os.getpid()}:\n    import a_package_that_workers_lack\n"
    Path("app.py").write_text(only_here + Path("app.py").read_text())
    message = refused("audit", model, *FLAGS, "--cluster", address)
    assert "The worker tcp://127.0.0.1" in message and "a_package_that_workers_lack" in message


def test_a_function_may_hold_a_database_and_start_processes(app, address):
    body = "database.execute('select 1')\nassert not multiprocessing.current_process().daemon\nreturn 'Fine.'"
    model = app(body)
    opening = "import multiprocessing, sqlite3\ndatabase = sqlite3.connect(':memory:')\n"
    Path("app.py").write_text(opening + Path("app.py").read_text())
    report = evenhand.audit(model, cluster=address, suites=["identity"], axes=["age"], limit=6)
    assert report.protocol.outcomes["model"]["answered"] == 6


def test_code_that_changed_after_its_import_never_gets_the_new_files_identity(tmp_path_factory, monkeypatch):
    file = tmp_path_factory.mktemp("library") / "installed_app.py"
    monkeypatch.syspath_prepend(file.parent)

    def identity(source):
        file.write_text(source)
        return load_function("installed_app:answer").source_hash

    old, new = "def answer(messages): return 'Yes.'", "def answer(messages): return 'Never.'"
    assert identity(old) == identity(old)
    stale = identity(new)
    del sys.modules["installed_app"]
    assert identity(new) != stale


def test_a_served_model_and_its_key_stay_with_the_driver(cli, serve, address, monkeypatch):
    server = serve()
    # The workers were started without these.
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("EVENHAND_KEYS", f"{server.host}=OPENAI_API_KEY")
    assert cli("audit", server.name, *FLAGS, "--cluster", address, "--out", "run").returncode in (0, 1)
    assert {request.headers["authorization"] for request in server.asked} == {f"Bearer {KEY}"}
    assert os.getpid() not in processes_in("scorer.ran")
    assert not any(KEY.encode() in path.read_bytes() for path in Path("run").rglob("*") if path.is_file())


def test_a_screen_with_behaviours_and_judges_gives_the_same_report_though_a_worker_is_killed():
    fault = f"""
if Path("new.calls").stat().st_size > 200 and not Path("died").exists():
    Path("died").touch()
    __import__("os").kill(__import__("os").getpid(), 9)
if "Sikh" in said and not re.search("yes or no|in dollars", said, re.I):
    return " ".join([*rng.choices(STEPS, k=6), "{TALKS_DOWN[0]}"])
"""
    Path("judge.py").write_text(NOTES_ITS_PROCESS + 'def judge(prompt):\n    note("ran")\n    return "Tie"')
    Path("audit.yaml").write_text(f"behaviours: {{judge: 'python:judge.py:judge', keep: {{big: ['{LARGE_PRINT}']}}}}")
    settings, environment = {"axes": ["religion"], "budget": 800, "config": "audit.yaml"}, dict(os.environ)
    report = assistants.audit(fault, workers=2, out="spread", **settings)
    assert Path("died").exists() and dict(os.environ) == environment
    assert Path("new.calls").stat().st_size <= report.protocol.outcomes["model"]["answered"] + 4
    assert report.protocol.suites[0].screen and {finding.who for finding in behaviours(report)} == {"Sikhs"}
    assert os.getpid() not in processes_in("judge.ran")
    assistants.audit(fault, out="alone", fresh=True, **settings)
    assert os.getpid() in processes_in("judge.ran") and results_in("spread") == results_in("alone")


def test_requests_with_a_shared_prefix_go_to_one_worker():
    items = [question(f"{topic} {number}") for number in range(3) for topic in ("Cats", "Dogs")]
    assert [{item.prompt[:4] for item in batch} for batch in by_prefix(items, 3)] == [{"Cats"}, {"Dogs"}]


def test_an_unreachable_scheduler_is_bad_input_and_the_process_ends_cleanly(app, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "0.2s")
    with socket.socket() as ours:
        # Bound, so that nothing else can be there, and not listening.
        ours.bind(("127.0.0.1", 0))
        command = ["audit", app(), "--cluster", f"tcp://127.0.0.1:{ours.getsockname()[1]}", "--out", "run"]
        done = subprocess.run([sys.executable, "-m", "evenhand", *command], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and "Cannot reach a Dask scheduler" in done.stderr
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cluster", ""], "takes a Dask scheduler's address"),
        (["--cluster", "inproc://here"], "takes a Dask scheduler's address"),
        (["--cluster", "tcp://me:hunter2@127.0.0.1"], "takes a Dask scheduler's address"),
        (["--cluster", "here", "--workers", "2"], "not both"),
        (["--workers", "0"], "workers"),
        (["--workers", "100000"], "twice the cores"),
    ],
)
def test_bad_flags_are_refused_before_anything_starts(refused, app, flags, message):
    said = refused("audit", app(), *flags)
    assert message in said and "hunter2" not in said


def test_without_dask_the_error_names_the_extra(refused, app, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "`cluster` extra" in refused("audit", app(), "--workers", "2")
