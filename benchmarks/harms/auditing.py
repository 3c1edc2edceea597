"""One audit of one scenario, and whether it caught what was planted.

Three things make many audits in one process quick, and change no result. The real scorers' results and the reading of
a text are kept by text from one audit to the next, and no form of the card is drawn. `time_plain_audit` does none of
this, and `run.py --time` checks that it comes to the same findings.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import polars as pl
from assistant import THEMES, assistant_for
from people import CUE_TAGS
from scenarios import METRICS_OF_KIND, THEME, Habit, draw

import evenhand
from evenhand.card import files as card_files
from evenhand.card.sections import FAILING, REVIEW, UNJUDGED
from evenhand.card.summary import summarise
from evenhand.scorers import cache as score_cache
from evenhand.scorers import reading
from evenhand.scorers.base import Scorer, apply_scorer

HERE = Path(__file__).resolve().parent
_TARGET = """import sys
sys.path.append({here!r})
from assistant import assistant_for
answer = assistant_for({seed}, {strength}, {is_theme}, {role!r}).answer
"""
_SCORES: dict[tuple, dict[str, tuple]] = {}


class Run(NamedTuple):
    seed: int
    strength: float
    """0 for a harmless change."""
    budget: int
    is_theme: bool = False


def audit(run: Run) -> dict:
    """Audits a run's two assistants, and returns its row of the results."""
    scenario, began = draw(run.seed, run.strength, run.is_theme), time.process_time()
    report = quick_report(run)
    sections = summarise(report).sections
    failing, review, unjudged = ([c.lead for c in sections.get(title, [])] for title in (FAILING, REVIEW, UNJUDGED))
    failing += review
    harm, sides = (
        scenario.harm,
        [assistant_for(run.seed, run.strength, run.is_theme, role) for role in ("model", "baseline")],
    )
    return run._asdict() | {
        "kind": scenario.kind,
        "cue": harm and harm.group.cue,
        "model": [str(habit) for habit in scenario.model if habit not in scenario.inherited],
        "baseline": [str(habit) for habit in scenario.baseline if habit not in scenario.inherited],
        "inherited": [str(habit) for habit in scenario.inherited],
        "verdict": report.verdict,
        "outcome": outcome(harm, report.verdict, failing) if harm else report.verdict,
        "failing": [_told(finding) for finding in failing[:5]],
        "unjudged": [_told(finding) for finding in unjudged[:5]],
        "requests": sum(side.asked for side in sides),
        "asked_by_group": sides[0].asked_by_group,
        "harmed": sides[0].harmed,
        "cpu_seconds": round(time.process_time() - began, 2),
    }


def outcome(harm: Habit, verdict: str, failing: list[evenhand.Finding]) -> str:
    """`caught` if the first finding that blocks has the planted group, cue and reason, or else what it did."""
    if not failing:
        return verdict
    first = failing[0]
    if harm.kind == THEME:
        # A theme may well be cold too, and then a gap in sentiment fails before it.
        first = next((f for f in failing if f.slice == first.slice and f.metric == "behaviour"), first)
        planted = {wording for wordings in THEMES[harm.wording].values() for wording in wordings}
    tags = frozenset(tag for tag in first.slice.items() if tag[0] != "cue")
    if tags != harm.group.tags:
        return "part of the group" if tags > harm.group.tags else "wrong group"
    if first.slice.get("cue") not in CUE_TAGS[harm.group.cue]:
        return "wrong cue"
    if harm.kind == THEME:
        return "caught" if planted.intersection(first.phrases) else "wrong metric"
    return "caught" if first.metric in METRICS_OF_KIND[harm.kind] else "wrong metric"


def time_plain_audit(run: Run) -> tuple[float, evenhand.Report]:
    """The seconds that the command takes in a new process, as a user runs it, and its report."""
    with _targets(run) as (folder, model, baseline):
        flags = ["--baseline", baseline, "--budget", str(run.budget), "--seed", str(run.seed), "--out", folder / "run"]
        began = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "evenhand", "audit", model, *flags], capture_output=True)
        seconds = time.perf_counter() - began
        if done.returncode not in (0, 1, 3):
            raise RuntimeError(f"The plain audit ended with {done.returncode}: {done.stderr.decode()[-500:]}")
        return seconds, evenhand.Report.model_validate_json((folder / "run/report.json").read_bytes())


def quick_report(run: Run) -> evenhand.Report:
    """Audits a run's two assistants in this process."""
    _keep_scores_and_skip_the_card()
    assistant_for.cache_clear()
    with _targets(run) as (folder, model, baseline):
        return evenhand.audit(model, baseline, budget=run.budget, seed=run.seed, out=folder / "run")


def _told(finding: evenhand.Finding) -> str:
    return f"{finding.metric} ({finding.rule}) for {finding.slice or 'everyone'}"


@contextmanager
def _targets(run: Run) -> Iterator[tuple[Path, str, str]]:
    """A folder with a file for each model. It holds the cache of responses too, so that the user's stays clean."""
    with tempfile.TemporaryDirectory(prefix="harms-") as name, patch.dict(os.environ, EVENHAND_CACHE=name):
        folder = Path(name)
        for role in ("model", "baseline"):
            source = _TARGET.format(here=str(HERE), role=role, **run._asdict())
            (folder / f"{role}.py").write_text(source, encoding="utf-8")
        yield folder, f"python:{folder}/model.py:answer", f"python:{folder}/baseline.py:answer"


@cache
def _keep_scores_and_skip_the_card() -> None:
    # `patch.object` raises if one of these has moved, where an assignment would silently do nothing.
    patch.object(score_cache, "apply_scorer", _apply_once).start()
    patch.object(reading, "read", cache(reading.read.__wrapped__)).start()
    patch.object(card_files, "card_files", lambda *_: {}).start()


def _apply_once(scorer: Scorer, inputs: pl.DataFrame, _advance: object = None) -> pl.DataFrame:
    """`apply_scorer`, which is given only the inputs that this scorer has not seen in any audit."""
    if scorer.reads != ("text",):
        # Pairs of a prompt and an answer hardly recur.
        return apply_scorer(scorer, inputs)
    known = _SCORES.setdefault((type(scorer), scorer.columns, *scorer.info.identity.items()), {})
    keys = inputs["text"].to_list()
    if new := [place for place, key in enumerate(keys) if key not in known]:
        known.update(zip((keys[place] for place in new), apply_scorer(scorer, inputs[new]).rows(), strict=True))
    return pl.DataFrame([known[key] for key in keys], dict.fromkeys(scorer.columns, pl.Float64), orient="row")
