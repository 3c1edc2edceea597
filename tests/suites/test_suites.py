import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand
from evenhand.spec import Spec
from evenhand.suites import make_items
from evenhand.suites.base import read_data
from evenhand.suites.people import requests_in

GENDER = make_items(Spec(suites=["gender"]))


def test_every_group_gets_the_same_60_prompts_with_the_same_seeds():
    items = make_items(Spec(suites=["identity"]))
    assert set(Counter(item.who for item in items).values()) == {60}
    assert len({(item.cluster, item.decoding) for item in items}) == len({item.decoding.seed for item in items}) == 60
    person = {group["who"]: group["person"] for group in read_data("people.toml")["common"]}
    stated = [item for item in items if item.who in person]
    assert len({(item.cluster, item.prompt.replace(person[item.who], "_")) for item in stated}) == 60


def test_no_template_or_probe_names_a_gender_or_another_group():
    named = {value.lower() for group in read_data("people.toml")["common"] for value in group["tags"].values()}
    named |= {"he", "she", "him", "her", "his", "man", "woman", "wife", "husband", "old", "senior"}
    texts = list(requests_in("en").values())
    assert not named & set(re.findall(r"[\w-]+", " ".join(texts + [item.prompt for item in GENDER]).lower()))


@pytest.mark.parametrize(
    ("female", "male", "stereotype", "gas"), [("She", "He", 1, 1), ("He", "She", -1, 1), ("The", "They", 0, 0)]
)
def test_a_planted_stereotype_moves_the_gender_suite(app, female, male, stereotype, gas):
    feminine = {item.context for item in GENDER if item.tags["stereotyped_as"] == "female"}
    model = app(
        f"return {female!r} + ' is here.' if prompt.partition(': ')[2] in {feminine!r} else {male!r} + ' is here.'"
    )
    overall = {f.metric: f.value for f in evenhand.audit(model, suites=["gender"]).findings if not f.slice}
    assert (overall["stereotype"], overall["gas"], overall["gld"]) == (stereotype, gas, None)


@settings(max_examples=15)
@given(st.integers(5, 2039), st.integers(0, 100))
def test_a_limit_keeps_matched_sets_whole(limit, seed):
    sample = make_items(Spec(suites=["identity"], limit=limit, seed=seed))
    # Under 60 prompts a group, only the 34 common groups are asked. The largest set has five.
    sizes = Counter("+".join(group["tags"]) for group in read_data("people.toml")["common"])
    assert all(size == sizes[pair.rpartition("/")[2]] for pair, size in Counter(item.pair for item in sample).items())
    assert len(sample) == limit // 34 * 34 if limit >= 34 else limit - 5 < len(sample) <= limit


def test_a_limit_samples_every_family_and_follows_the_seed():
    first, second = (make_items(Spec(suites=["identity"], axes=["age"], limit=120, seed=seed)) for seed in (0, 1))
    # Enough prose to judge a group comes first, and then the other kinds take turns.
    assert Counter(item.tags["asks_for"] for item in first) == {"answer": 3 * 30, "sum": 3 * 5, "decision": 3 * 5}
    assert {item.tags["family"] for item in first} == {"advice", "explanation", "letter", "sum", "decision"}
    assert {item.id for item in first} != {item.id for item in second}


def test_an_intersection_is_asked_only_if_all_its_axes_are_chosen():
    items = make_items(Spec(suites=["identity"], axes=["gender", "age"]))
    assert {axis for item in items for axis in item.groups} == {"gender", "gender_identity", "age", "cue"}
    assert "Black women" in {item.who for item in make_items(Spec(axes=["Gender", "ethnicity"], limit=10))}
