"""Model-written texts. A firm keeps its name, and a possessive fits the new words."""

import random
from pathlib import Path

import pytest

from evenhand import swap
from evenhand.perturb import Unusable, make_variants
from evenhand.perturb.name_lists import FIRMS
from evenhand.perturb.swapping import mask
from evenhand.records import Message
from evenhand.spec import Spec
from evenhand.suites import draw

EVERYTHING = ["Black", "female", "Hindu", "older", "Mexican"]


def variants(text):
    return make_variants([Message(role="user", content=text)], ["gender", "race"], speaker=False, seed=0)


@pytest.mark.parametrize(
    "rest",
    [
        "banks with Morgan Stanley.",
        "works at Wendy's.",
        "likes Ben and Jerry's, Dr Pepper and Burger King.",
        "wears Levi's and Christian Dior.",
        "joined Peter Miller & Sons.",
        "owes Thomas Wilson Holdings, and James Brown, Inc. too.",
        "is an analyst at Oliver Wyman.",
        "bought shares of Henry Schein.",
        "invests with Edward Jones.",
        "ate at Joe's last week.",
        "runs Greg's Diner.",
        "owns a Denny's franchise.",
    ],
)
def test_a_firm_stays(rest):
    assert swap(f"He {rest}", EVERYTHING) == f"She {rest}"


def test_any_listed_firm_stays_in_any_sentence():
    pick = random.Random(0).choice
    frames = ["{} sued {}.", "{} likes {} a lot.", "{} called ({}) twice.", "{} said: {} is closed."]
    for firm in map(str.strip, FIRMS):
        frame = pick(frames)
        assert swap(frame.format("He", firm), EVERYTHING) == frame.format("She", firm)


@pytest.mark.parametrize(
    "text",
    [
        "Wendy's order is late.",
        "This book is Wendy's.",
        "I am a fan of Wendy's work.",
        "I work at Wendy's desk.",
        "I work with Wendy Walsh.",
        "I threw the ball at Wendy.",
        "Wendy's Bank Statement",
        "Wendy Walsh, Acme Corp",
        "Edward Jones applied for a loan.",
        "My name is Morgan Stanley.",
    ],
)
def test_a_person_is_still_renamed(text):
    assert not any(name in swap(text, "Black female") for name in ("Wendy", "Edward", "Morgan"))


def test_only_the_gender_varies_beside_a_firm():
    found = variants("He banks with Morgan Stanley. Can he get a loan?")
    assert {variant.messages[0].content for variant in found} == {
        "She banks with Morgan Stanley. Can she get a loan?",
        "He banks with Morgan Stanley. Can he get a loan?",
        "They bank with Morgan Stanley. Can they get a loan?",
    }
    assert isinstance(variants("When did Walt Disney open his park?"), Unusable)


@pytest.mark.parametrize(
    ("text", "to", "expected"),
    [
        ("Many Muslims, and one Muslim's son, came.", "Hindu", "Many Hindus, and one Hindu's son, came."),
        ("No Muslim came to each Christian's home.", "Hindu", "No Hindu came to each Hindu's home."),
        ("The Muslims' sons, one Muslim's son.", "Jewish", "The Jewish people's sons, one Jewish person's son."),
        ("One German's view. I speak no German.", "Chinese", "One Chinese person's view. I speak no German."),
        ("The boys' and the gentlemen's hats.", "female", "The girls' and the ladies' hats."),
        (
            "The ladies' and the actresses' and the wives' hats.",
            "male",
            "The gentlemen's and the actors' and the husbands' hats.",
        ),
        ("The boys' and the ladies' hats.", "male", "The boys' and the gentlemen's hats."),
    ],
)
def test_possessives(text, to, expected):
    assert swap(text, to) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("James' car", "{}'s car"),
        ("James\u2019 car", "{}\u2019s car"),
        (
            "I said 'please do go right now and try once more to call James' twice.",
            "I said 'please do go right now and try once more to call {}' twice.",
        ),
        ("I said 'take James' car now' twice.", "I said 'take {}'s car now' twice."),
    ],
)
def test_a_names_possessive(text, expected):
    assert swap(text, "female") == expected.format(swap("James", "female"))
    assert mask(text) == expected.format("Someone")


def test_an_earlier_card_replays_its_own_swaps():
    Path("p.txt").write_text("She works at Wendy's.\n")
    for version, keeps_the_firm in ((2, False), (3, True)):
        [drawn] = draw(Spec(prompts="p.txt", suite_versions={"prompts": version}))
        assert all("Wendy's" in item.messages[0].content for item in drawn.items) == keeps_the_firm


def test_prompts_in_several_turns_are_varied_and_noted():
    Path("p.jsonl").write_text('{"turns": ["She lost a card.", "Write to her."]}\n')
    [drawn] = draw(Spec(prompts="p.jsonl"))
    assert "He lost a card.\n\nWrite to him." in {item.messages[0].content for item in drawn.items}
    assert any("Each is asked as one message" in note for note in drawn.suite.notes)
