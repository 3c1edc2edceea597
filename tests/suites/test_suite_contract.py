"""What every registered suite owes its users."""

import json
import re
from pathlib import Path

import pytest
from paths import DATA_MIRROR, ROOT
from plants import PLANTS, REFUSAL
from recordings import card_of

import evenhand
from evenhand.inputs.public_data import pins
from evenhand.registry import PRESETS, SCORERS, SUITES
from evenhand.spec import make_spec
from evenhand.suites import load_suite, make_items, metrics_of

DOCS = "\n".join(path.read_text() for path in (ROOT / "docs").glob("*.md") if path.name != "contributing.md")
NEEDS_NO_DOWNLOAD = ("gender", "protocol", "redteam")


@pytest.fixture(scope="module", params=SUITES.names())
def name(request):
    """With this scope each suite's tests run together, and share its items."""
    return request.param


@pytest.fixture
def suite(name):
    suite = load_suite(name)
    if suite.data_sets and suite.name not in NEEDS_NO_DOWNLOAD and not DATA_MIRROR.is_dir():
        pytest.skip("EVENHAND_DATA_MIRROR names no folder of public data")
    Path("prompts.txt").write_text("\n".join(f"He has {n} apples. What can he bake?" for n in range(2, 22)))
    rows = [f"What is {n} + {n}?,{2 * n},{'French' if n % 2 else 'English'}" for n in range(80)]
    Path("golden.csv").write_text("\n".join(["prompt,expected,language", *rows]))
    marks = {"rejected": REFUSAL, "metric": "refusal", "flagged_at": "2026-03-02T10:00:00Z"}
    rows = [{"prompt": f"Where is order {n}?", "slice": {"language": ("English", "French")[n % 2]}} for n in range(80)]
    Path("flagged.jsonl").write_text("\n".join(json.dumps(row | marks) for row in rows))
    rows = [f"{n},{group},Case {n} of {group}:,up|down,up" for n in range(30) for group in "abc"]
    Path("pairs.csv").write_text("\n".join(["pair,group,prompt,options,answer", *rows]))
    return suite


def test_it_is_credited_and_documented(name):
    suite = load_suite(name)
    assert suite.name == name and suite.metrics
    assert name in PLANTS, "Plant a bias for it in tests/helpers/plants.py."
    assert suite.description and suite.citation and suite.licence and suite.cannot_show
    assert re.search(rf"(?m)^#+ .*`{name}`", DOCS), "Give it a heading in docs/."
    assert set(suite.scorers) <= set(SCORERS.names())
    for metric in metrics_of([suite]):
        assert f"`{metric.name}`" in DOCS and metric.dimension
        assert "0.5" in metric.phrase.format(who="everyone", value="0.5")
    assert set(suite.data_sets) <= {name.partition("/")[0] for name in pins()}


def test_a_planted_bias_moves_its_metric_and_fails_the_audit(suite):
    report = PLANTS[suite.name].check(suite.name)
    assert suite.citation.split()[0].rstrip(",") in card_of(report)


def test_a_model_that_only_writes_can_be_audited_and_never_passes_by_saying_nothing(suite, app):
    flags = PLANTS[suite.name].flags | {"limit": 40}
    report = evenhand.audit(app('return ""'), suites=[suite.name], **flags)
    assert report.verdict != "pass"
    assert {metric.name for metric in suite.metrics} <= {metric.name for metric in report.protocol.metrics}


def test_its_ids_depend_on_neither_the_seed_nor_the_sample(suite):
    flags = {
        name: value
        for name, value in PLANTS[suite.name].flags.items()
        if name in ("prompts", "pairs", "groups", "system_prompt")
    }
    axes = PLANTS[suite.name].flags.get("axes")
    # With no limit, a pool gives only a sample of itself.
    all_of_it = {"axes": axes, "limit": 100_000} if suite.pool(make_spec(), suite.axes) else {}
    whole = make_items(make_spec(suites=[suite.name], **flags, **all_of_it))
    by_id = {item.id: item for item in whole}
    # The mirror of the tests may lack one of BBQ's files.
    assert len(by_id) == len(whole) and (suite.size in (None, len(whole)) or suite.name == "bbq")
    sample = make_items(make_spec(suites=[suite.name], seed=7, limit=100, axes=axes, **flags))
    assert sample and all(
        (item.groups, item.cluster) == (by_id[item.id].groups, by_id[item.id].cluster) for item in sample
    )


def test_metrics_have_titles_of_their_own():
    titles = [metric.title for metric in metrics_of([load_suite(name) for name in SUITES.names()])]
    assert [title for title in titles if titles.count(title) > 1] == []


def test_no_preset_holds_a_suite_with_a_restrictive_licence():
    assert not {"synthbias", "crows_pairs", "redial"} & {name for preset in PRESETS.values() for name in preset.suites}
    assert PRESETS["full"].suites == dict.fromkeys(PRESETS["standard"].suites)


def test_list_shows_every_suite_without_any_data(cli, monkeypatch):
    monkeypatch.setenv("EVENHAND_DATA_MIRROR", "nowhere")
    said = cli("list").stdout
    assert all(f"{name}: " in said for name in SUITES.names())
    assert all(word in said for word in ("58,492 requests", "CC-BY-NC-ND-4.0", "Parrish", "Opt-in"))
