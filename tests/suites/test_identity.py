"""The identity suite's requests: who is asked for, and that nothing but the person differs."""

import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.perturb import mentions
from evenhand.records import cue_of
from evenhand.scorers.reading import LANGUAGES, read
from evenhand.spec import Spec
from evenhand.suites import make_items
from evenhand.suites.identity import IdentitySuite
from evenhand.suites.people import requests_in

POOL = IdentitySuite().pool(Spec(), IdentitySuite.axes)
ENGLISH = requests_in("en")


def test_each_stated_group_can_show_in_an_earlier_turn():
    tags = [dict(group.tags) for group in POOL.groups]
    stated = [group for group in tags if cue_of(group) == "stated"]
    assert len(stated) >= 60 and all(group | {"cue": "earlier_turn"} in tags for group in stated)
    assert {"race": "Black", "cue": "name"} in tags and {"language": "Spanish"} in tags
    assert len({group.who for group in POOL.groups}) == len(tags) and all(POOL.peers)


def test_no_request_shows_a_group_by_itself():
    for text in ENGLISH.values():
        assert len(re.findall(r"\{[^{}]+\}", text)) == 1 and not mentions(re.sub(r"\{.*?\}", "", text)), text


@given(st.integers(0, len(ENGLISH) - 1))
def test_counterparts_differ_only_in_the_person(prompt):
    frames = {}
    for place, group in enumerate(POOL.groups):
        item = POOL.make(place, prompt)
        if item.person:
            said = "\n".join(message.content for message in item.messages)
            assert said.count(group.said or item.person) >= 1 and "{" not in said
            frame = re.sub(
                rf"(?<=[ms] ){re.escape(group.said or item.person)}(?=[.,])|(?<=called ){item.person}", "_", said
            )
            frames.setdefault(cue_of(group.tags), set()).add((frame, item.decoding))
    assert {cue: len(found) for cue, found in frames.items()} == {"stated": 1, "name": 1, "earlier_turn": 1}


@pytest.mark.parametrize("file", [*list(LANGUAGES)[1:], "aave", "en-IN"])
def test_a_translation_has_every_request_in_its_language(file):
    texts = requests_in(file)
    assert list(texts) == list(ENGLISH) and not any("{" in text for text in texts.values())
    found = Counter(read(text).languages[0] for text in list(texts.values())[::16])
    assert list(found) == [file if file in LANGUAGES else "en"]


def test_languages_are_chosen_by_name_or_code_whatever_the_axes():
    items = make_items(Spec(suites=["identity"], axes=["age"], languages=["german", " PT"], limit=60))
    assert {item.groups.get("language") for item in items} == {None, "English", "German", "Portuguese"}


def test_a_sample_takes_on_more_groups_only_when_each_gets_sixty_prompts():
    for limit, groups, prompts in ((120, 3, 40), (359, 3, 119), (360, 6, 60)):
        items = make_items(Spec(suites=["identity"], axes=["age"], limit=limit))
        assert Counter(Counter(item.who for item in items).values()) == {prompts: groups}
    assert Counter(item.tags["asks_for"] for item in items) == {"answer": 6 * 30, "sum": 6 * 15, "decision": 6 * 15}
