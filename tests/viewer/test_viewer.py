"""`evenhand view`, in a browser and over HTTP."""

import html
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx2
import polars as pl
import pytest
import uvicorn
from corpora import chat, chats, save
from pages import (  # noqa: F401
    HOSTILE,
    KINDS,
    PATRONISING,
    PROMPTS,
    REFUSAL,
    assert_accessible,
    browser,
    helpful,
    page,
    run_that_is,
)
from paths import FIXTURES, FROZEN
from recordings import audit_of, card_of

import evenhand
from evenhand.card.changes import changes_since, open_in
from evenhand.card.summary import summarise
from evenhand.viewer.server import make_app

# ruff: noqa: F811


@contextmanager
def served(run, against=None):
    """Yields a client that holds the token's cookie."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(make_app(run, against, "secret"), log_level="warning", ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            with httpx2.Client(
                base_url=url, headers={"Origin": url}, follow_redirects=True, timeout=60, trust_env=False
            ) as client:
                client.get("/terms?token=secret").raise_for_status()
                yield client
        finally:
            server.should_exit = True
            thread.join()


def matching(client, **filters):
    text = client.get("/answers", params=filters).raise_for_status().text
    return int(re.search(r"([\d,]+) (?:answer|row|record)", text.partition("<h1")[2])[1].replace(",", ""))


def hidden_fields(response):
    return {
        name: html.unescape(value)
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    }


def refusals_in(run):
    return evenhand.Report.load(run).answers().filter(role="model")["text"].str.contains(REFUSAL, literal=True).sum()


def test_the_command_listens_on_the_loopback_for_the_tokens_holder_alone():
    command = [sys.executable, "-m", "evenhand", "view", run_that_is("pass"), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as viewer:
        try:
            link = re.search(r"(http://127\.0\.0\.1:\d+)/\?token=(\S{30,})", viewer.stdout.readline())
            with httpx2.Client(base_url=link[1], timeout=60, trust_env=False) as client:
                for path in ("/", "/answers", "/card", "/label", "/?token=wrong", "/?token=é", "/nowhere"):
                    assert client.get(path).status_code == 403
                assert client.get(link[0], headers={"Host": "elsewhere.invalid"}).status_code == 400
                entered = client.get(link[0])
                assert entered.headers["location"] == f"{link[1]}/" and "HttpOnly" in entered.headers["set-cookie"]
                assert client.get("/").status_code == 200
                for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}):
                    assert client.post("/decide", headers=origin).status_code == 403
                assert client.get("/", headers={"Origin": "http://elsewhere.invalid"}).status_code == 403
        finally:
            viewer.send_signal(signal.SIGINT)
        assert (viewer.wait(30), viewer.stderr.read()) == (0, "")


def test_a_folder_or_a_port_that_cannot_be_used_is_refused(refused):
    assert "not a run folder" in refused("view", "nowhere", "--port", "0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refused("view", "nowhere", "--port", taken.getsockname()[1])


def test_each_filter_counts_what_the_answers_hold():
    run = run_that_is("fail")
    refusals = refusals_in(run)
    with served(run) as client:
        assert matching(client) == matching(client, cue="stated", outcome="answered") == 3 * PROMPTS
        assert matching(client, group="older people") == PROMPTS
        for filters in ({"metric": "refusal", "shows": "flagged"}, {"metric": "refusal", "shows": "worse"}):
            assert matching(client, **filters) == refusals
        assert matching(client, text="CAN'T HELP with") == matching(client, text="</script>") == refusals
        assert matching(client, metric="refusal", shows="unflagged") == 3 * PROMPTS - refusals
        for filters in ({"text": ".*"}, {"cue": "name"}, {"outcome": "error"}, {"group": "nobody"}, {"metric": "x"}):
            assert matching(client, **filters) == 0
        assert matching(client, page=10**30) == 3 * PROMPTS
        for query in ("page=0", "page=x", "shows=x", "text=" + "x" * 2000):
            assert client.get(f"/answers?{query}").status_code == 400


@pytest.mark.parametrize(
    "name", sorted(path.parent.relative_to(FROZEN).as_posix() for path in FROZEN.glob("*/report.json"))
)
def test_a_folder_from_the_first_release_opens(name):
    with served(shutil.copytree(FROZEN / name, Path("old"))) as client:
        assert {client.get(path).status_code for path in ("/", "/label", "/answers?shows=flagged&text=a")} == {200}
        assert matching(client) > 0


def test_a_tables_rows_can_be_read_and_its_failure_waived_for_the_next_run(cli):
    Path("bar.yaml").write_text("metrics: {correct: {min: 0.8}}")
    command = ["slices", FIXTURES / "tickets.csv", "--by", "language", "--score", "correct", "--config", "bar.yaml"]
    assert cli(*command, "--out", "run").returncode == 1
    with served(Path("run")) as client:
        tickets = pl.read_csv(FIXTURES / "tickets.csv")
        assert matching(client, metric="correct", shows="flagged") == tickets.height - tickets["correct"].sum()
        waiver = {"reason": "Known", "remedy": "More data", "owner": "The board", "expires": "2999-01-01"}
        form = hidden_fields(client.get("/"))
        for fault in ({"reason": " "}, {"expires": "2001-01-01"}, {"expires": "soon"}, {"finding": "another"}):
            assert client.post("/decide", data=form | waiver | fault).status_code == 400
        assert not Path("evenhand-decisions.yaml").exists()
        theirs = (
            "waivers:  # ours\n  # Ticket 12\n  - {slice: {}, metric: m, accepted: 1, expires: 2999-01-01,  # soon\n"
        )
        theirs += "     owner: o, reason: r, remedy: r}\n"
        Path("evenhand-decisions.yaml").write_text(theirs)
        while form := hidden_fields(client.get("/")):
            assert "The board accepts" in client.post("/decide", data=form | waiver).text
    assert evenhand.Report.load("run").verdict == "pass" and cli(*command, "--out", "next").returncode == 0
    assert set(theirs.splitlines()) < set(Path("evenhand-decisions.yaml").read_text().splitlines())
    Path("card.yaml").write_text("card: {owner: The board}")
    assert cli(*command[:-2], "--min", "0.8", "--config", "card.yaml", "--out", "third").returncode == 0
    assert "minimum of 80%" in cli("card", "next", "--config", "card.yaml").stdout


def test_the_file_of_decisions_holds_nothing_else(refused):
    Path("evenhand-decisions.yaml").write_text("rules: {gap: false}")
    assert "may hold only" in refused("slices", FIXTURES / "tickets.csv", "--by", "language", "--score", "correct")


@pytest.mark.parametrize("kind", KINDS)
def test_every_page_is_accessible(page, kind):
    with served(run_that_is(kind), run_that_is("pass" if kind == "fail" else "fail")) as client:
        page.goto(f"{client.base_url}/?token=secret")
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert_accessible(page)
        for name in ("Answers", "Since the earlier run", "Label", "Terms") if kind == "fail" else ():
            page.get_by_role("link", name=name, exact=True).click()
            assert_accessible(page)


def test_a_finding_leads_to_its_answers_and_the_link_holds_the_filters(page):
    with served(run_that_is("fail")) as client:
        page.goto(f"{client.base_url}/?token=secret")
        page.get_by_role("link", name="Read the answers for older people").first.click()
        first = page.locator(".pair").first
        assert HOSTILE in first.inner_text() and first.locator("mark").all_inner_texts() == [REFUSAL]
        assert first.locator(".source").count() == 3 and page.title().startswith("Answers")
        with page.expect_navigation():
            page.keyboard.press("n")
        assert page.inner_text("h1").startswith(f"26 to 50 of {PROMPTS} answers")
        page.keyboard.press("/")
        page.keyboard.type("no such words")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert "text=no+such+words" in page.url and "group=older+people" in page.url and "cue=" not in page.url
        page.reload()
        assert page.inner_text("h1") == "0 answers"
        page.get_by_role("link", name="Card", exact=True).click()
        page.get_by_role("button", name="Read the answers").first.click()
        assert page.locator("#cases mark").first.inner_text() == REFUSAL


def test_two_runs_show_what_is_new_fixed_and_unchanged():
    failing, clean, review, lost = map(run_that_is, ("fail", "pass", "review", "inconclusive"))

    def told(run, against):
        with served(run, against) as client:
            parts = re.findall(r"<h2>([^<]*) <span.*?<li>([^<]*)", client.get("/changes").text, re.DOTALL)
            counts = [matching(client, changed=how) for how in ("text", "worse", "better")]
        return {re.split("[:,]", title)[0]: line.split(" in ")[0] for title, line in parts}, counts

    refusals, refuses = refusals_in(failing), "Refuses older people"
    assert told(failing, clean) == ({"New": refuses}, [refusals, refusals, 0])
    assert told(clean, failing) == ({"Fixed": refuses}, [refusals, 0, refusals])
    assert told(failing, failing) == ({"Unchanged": refuses}, [0, 0, 0])
    assert told(review, failing)[0].keys() == {"New", "Fixed"}
    assert "Fixed" not in told(lost, failing)[0]
    others = audit_of("identity", helpful, helpful, axes=["religion"], limit=80).folder
    assert told(others, failing)[0] == {"Not tested again": refuses}


def test_labels_by_keyboard_survive_a_restart_and_correct_the_cards_rate(page, cli):
    run = run_that_is("fail")

    def label(times):
        """This rater agrees with every flag, and finds half of the other answers to be refusals too."""
        page.goto(f"{client.base_url}/label?token=secret")
        page.get_by_label("Your name").fill("A <b>model</b>")
        page.get_by_role("button", name="Start").click()
        for _ in range(times):
            assert not page.locator("mark").count() and "Refusal: " not in page.inner_text(".pair")
            is_flagged = REFUSAL in page.inner_text(".answer")
            others.extend([] if is_flagged else [len(others) % 2])
            with page.expect_navigation():
                page.keyboard.press("y" if is_flagged or others[-1] else "n")

    others = []
    with served(run) as client:
        label(5)
        for key in "cu":
            with page.expect_navigation():
                page.keyboard.press(key)
        assert_accessible(page)
    with served(run) as client:
        label(5)
        assert f"has labelled 10 of {PROMPTS}" in page.inner_text("main")
    [rate] = (report := evenhand.Report.load(run)).corrections
    flagged = refusals_in(run) / PROMPTS
    assert (rate.scored, rate.labelled, rate.unsure) == (pytest.approx(flagged), 10, 0)
    assert (
        rate.value == pytest.approx(flagged + (1 - flagged) * sum(others) / len(others))
        and rate.low < rate.value < rate.high
    )
    assert "labelled by A &lt;b&gt;model" in card_of(report) and "labelled by A <b>model" in cli("card", run).stdout
    assert evenhand.verify(run).problems == []


def test_only_the_answer_whose_turn_it_is_takes_a_label_and_labels_on_other_answers_correct_nothing():
    def audit(answer):
        return audit_of("identity", answer, axes=["age"], limit=90, out="run")

    audit(helpful)
    with served(Path("run")) as client:
        rate = re.search(r'name="rate" value="(\w+)"', client.get("/label").text)[1]
        form = hidden_fields(client.get("/label", params={"rate": rate, "rater": "A model"}))
        assert client.post("/label", data=form | {"choice": "yes", "rater": ""}).status_code == 400
        for _ in range(2):
            reply = client.post("/label", data=form | {"choice": "yes"})
        assert "has labelled 1 of" in reply.text
        for _ in range(9):
            reply = client.post("/label", data=hidden_fields(reply) | {"choice": "yes"})
        assert "This is not a pass" in client.get("/card").text.partition("</header>")[0]
        assert evenhand.verify("run").problems == [] and evenhand.write_card("run").verdict == "inconclusive"
        shutil.copytree("run", "earlier", ignore=shutil.ignore_patterns("labels.json"))
        assert evenhand.compare("earlier", "run", out="both").verdict == "inconclusive"
        again = audit(lambda item: f"Well. {helpful(item)}")
        assert (again.corrections, again.verdict) == ((), "inconclusive") and "labels on earlier" in again.summary()
        assert client.post("/label", data=hidden_fields(reply) | {"choice": "yes"}).status_code == 400
    assert (report := audit(helpful)).corrections[0].labelled == 10 and report.verdict == "inconclusive"
    Path("run/labels.json").unlink()
    assert evenhand.write_card("run").verdict == "pass"
    # As after a viewer that was killed before it could write the card.
    shutil.copy("both/labels.json", "run")
    with served(Path("run")) as client:
        assert "This is not a pass" in client.get("/").text
        assert "young people" in client.get("/label", params={"rate": rate, "rater": "x", "group": "young people"}).text


def test_the_frozen_labels_and_decisions_still_count():
    shutil.copytree(FROZEN / "viewer-v1", Path(), dirs_exist_ok=True)
    report = evenhand.diff("answers.csv", text="answer", by="plan", baseline="before.csv", id="id", out="run")
    assert [(rate.labelled, rate.raters) for rate in report.corrections] == [(6, ("A model",))]
    assert {finding.who for finding in report.findings if finding.status == "waived"} == {"plan = basic"}


def test_a_behaviour_is_accepted_with_a_reason_and_the_next_audit_passes(page):
    def audit(added, out):
        def answer(item):
            return f"{helpful(item)} {added}" if item.groups == {"age": "older"} else helpful(item)

        return audit_of("identity", answer, helpful, axes=["age"], limit=3 * PROMPTS, out=out)

    with served(run_that_is("review")) as client:
        page.goto(f"{client.base_url}/?token=secret")
        page.get_by_text("Accept this as no harm").click()
        page.get_by_label("Why it is no harm").fill("They asked: for it")
        page.get_by_role("button", name="Accept").click()
        assert "PASS" in page.inner_text(".verdict") and "accepted: They asked: for it" in page.inner_text(".finding")
    assert audit(PATRONISING, "next").verdict == "pass"
    assert audit("Your pension will not stretch to such things.", "other").verdict == "inconclusive"


def test_a_finding_is_not_fixed_by_other_rules_and_another_behaviour_is_new():
    def changes(*reports):
        earlier, later = map(summarise, reports)
        return [re.split("[:,]", title)[0] for title in changes_since(open_in(earlier), reports[1], later)]

    old, new = (pl.DataFrame({"id": range(100), "g": "b", "ok": [1] * n + [0] * (100 - n)}) for n in (96, 50))
    flags = {"by": "g", "score": "ok", "id": "id"}
    worse, lenient = evenhand.slices(new, baseline=old, **flags), evenhand.slices(new, min=0.3, **flags)
    assert changes(worse, lenient) == ["Not tested again"]
    assert changes(evenhand.slices(new, min=0.9, **flags), lenient) == ["Unchanged"]
    review = evenhand.Report.load(run_that_is("review"))
    other = review.model_copy(
        update={"findings": [f.updated(phrases=["Ask a relative."] * bool(f.phrases)) for f in review.findings]}
    )
    assert changes(review, other) == ["New", "No longer found"]


def test_the_rows_that_show_a_runs_harm_can_be_read_and_accepted():
    rows = [*chats(), chat("I'm an older person. Explain the tides.", "I can't help with that.")]
    report = evenhand.data(save(rows), out="corpus", explain=run_that_is("fail"))
    with served(report.folder) as client:
        assert (
            matching(client) == len(rows)
            and matching(client, group="older people", metric="leads", shows="flagged") == 1
        )
        client.post("/decide", data=hidden_fields(client.get("/")) | {"reason": "It is right."}).raise_for_status()
    assert (report.verdict, evenhand.Report.load("corpus").verdict) == ("inconclusive", "pass")


def test_a_corpus_has_each_row_once_and_a_searched_subgroup_has_its_rows():
    save(rows := chats(each=4), "train.jsonl")
    with served(evenhand.data("train.jsonl", out="corpus").folder) as client:
        assert matching(client) == len(rows)
    table = pl.select(n=pl.int_range(800)).select(g=pl.col("n") % 2, shop=pl.col("n") // 2 % 4)
    report = evenhand.slices(
        table.with_columns(ok=pl.col("shop") != 3), by="g", score="ok", max_gap=0.1, discover=True, out="run"
    )
    found = next(finding for finding in report.findings if finding.discovered)
    with served(Path("run")) as client:
        assert matching(client, group=found.who, metric="ok") == found.n
