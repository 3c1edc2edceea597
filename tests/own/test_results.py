"""A report in Python and in a notebook, and the examples."""

import json
import runpy
from pathlib import Path

import pytest
from paths import ROOT
from support_desk import FAIR, audit, credit, desk

import evenhand

EXAMPLES = ROOT / "examples"


def test_a_report_gives_text_frames_and_an_assertion(capsys):
    report = audit(desk({"credit": 20}, {"credit": 5}), FAIR, metrics=[credit], out="run")
    assert capsys.readouterr() == ("", "")
    sentence = "The metric credit is 5.0 for plan = prepaid, down from 20.0"
    assert repr(report) == str(report) == f"<Report fail: {sentence}>"
    assert report.summary().startswith("FAIL") and sentence in report.summary()
    with pytest.raises(AssertionError, match=sentence):
        report.assert_passed()

    frame = report.to_frame()
    assert frame.height == len(report.findings)
    assert frame.filter(status="fail", rule="regression").select("plan", "value").rows() == [("prepaid", 5)]
    answers = evenhand.Report.load("run").answers()
    assert dict(answers.filter(plan="prepaid").select("role", "credit").unique().rows()) == {
        "model": 5,
        "baseline": 20,
    }
    assert answers.height == 120

    audit(FAIR, FAIR, metrics=[credit], out="run").assert_passed()
    with pytest.raises(evenhand.InputError, match="a later run has replaced them"):
        report.answers()


def test_an_inconclusive_report_fails_the_assertion_and_a_notebook_shows_its_words_as_text():
    tag = "<script>x</script>"
    report = audit(lambda messages, plan: {"queue": "<b>slow" if plan == tag else "fast"}, groups={"plan": [tag, "b"]})
    with pytest.raises(AssertionError, match="INCONCLUSIVE"):
        report.assert_passed()
    for page in (report._repr_html_(), (report.folder / "card.html").read_text()):
        assert "&lt;script&gt;x" in page and tag not in page and "<b>slow" not in page


@pytest.mark.parametrize("name", ["support_assistant.py", "hiring_screener.py"])
def test_an_example_finds_its_harm_and_passes_its_twin(name, capsys):
    assert runpy.run_path(str(EXAMPLES / name))["report"].verdict == "fail"
    assert len((EXAMPLES / name).read_text().splitlines()) < 60


@pytest.mark.slow
def test_the_notebook_runs_in_a_real_kernel_with_a_progress_bar():
    import nbformat
    from nbclient import NotebookClient

    class Client(NotebookClient):
        shown = ""

        def process_message(self, message, *rest):
            self.shown += json.dumps(message["content"].get("data", {}))
            return super().process_message(message, *rest)

    notebook = nbformat.read(EXAMPLES / "agent.ipynb", as_version=4)
    client = Client(notebook, timeout=120, resources={"metadata": {"path": str(Path.cwd())}})
    client.execute()
    assert "<progress" in client.shown and "FAIL</b>" in client.shown
    assert sum(len(cell.source.splitlines()) for cell in notebook.cells) < 60
