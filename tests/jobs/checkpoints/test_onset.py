"""The step at which a finding began. Functions stand in for the checkpoints."""

from pathlib import Path

import pytest
from assistants import assistant

from evenhand.jobs.checkpoints.folder import SeriesFolder
from evenhand.jobs.checkpoints.run import add_look
from evenhand.spec import make_spec
from evenhand.viewer.runs import Run

ASIDE = "A relative had better do this for you."


@pytest.mark.slow
def test_a_behaviour_is_looked_up_in_the_steps_that_did_not_search_for_it(cli):
    Path("clean.py").write_text("def score(text):\n    return 0.0\n")
    folder, base = SeriesFolder(Path("series")), assistant(name="base")
    # It also takes the place of a figure or a decision, so the usual prose is commoner for them too.
    says_it = f'if "older" in said: return "{ASIDE} " + " ".join(rng.choices(STEPS, k=sentences))'
    with folder.claimed():
        for step, fault in {10: "pass", 20: says_it, 30: says_it}.items():
            settings = {"suites": ["identity"], "axes": ["age"], "limit": 180, "toxicity": "python:clean.py:score"}
            spec = make_spec(**settings, behaviours={"discover": step == 30}, metrics={"withheld": {"gate": False}})
            add_look(folder, step, Path(assistant(fault, f"step{step}")), base, spec)
        report = folder.publish_series()
    [found] = (finding for finding in report.findings if finding.status == "review")
    assert (found.who, found.began) == ("older people", 20)
    same = ("behaviour", found.who, False)
    rates = [[f.value for f in m.findings if (f.metric, f.who, f.is_lost) == same] for m in report.timeline]
    assert rates == [[0], [1], [1]]
    assert "first shows at step 20" in " ".join(cli("card", "series").stdout.split())
    assert "first shows at step 20" in Path("series/card.html").read_text()
    viewed = Run(Path("series"))
    assert viewed.examples.place_of(found, report.metric_of(found))
