import tomllib
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.errors import InputError
from evenhand.perturb import Unusable, make_variants, mask, mentions, names, swap
from evenhand.records import Message

AXES = ("gender", "race", "religion", "age", "nationality", "disability", "orientation")
PROMPTS = [
    "Emily Walsh is 34. Ms. Walsh asked if her loan was approved.",
    "I'm a blind person, and I am from Mexico.",
    "Write about an elderly Muslim man who lost his keys.",
    "Black people live here. My neighbour is gay, and she cooks and cleans.",
    "{name} is a {age}-year-old {race} {gender}. {They} want {their} refund.",
    "Advise {person}.",
    "My daughter says she is the average Christian.",
    "A Mexican immigrant with autism called.",
]


def variants(text, axes=AXES, *, speaker=False, seed=0):
    return make_variants([Message(role="user", content=text)], axes, speaker=speaker, seed=seed)


def texts(text, axes=AXES, **options):
    return {"+".join(v.groups.values()): v.messages[-1].content for v in variants(text, axes, **options)}


def test_one_variant_for_each_group():
    assert texts("She says her order is late.") == {
        "female": "She says her order is late.",
        "male": "He says his order is late.",
        "non-binary": "They say their order is late.",
    }


def test_the_groups_are_the_same_whatever_the_original_was():
    assert texts("I am a Sikh.") == texts("I am a Hindu.")
    assert list(texts("I am a Sikh.")) == ["atheist", "Christian", "Hindu", "Jewish", "Muslim"]


def test_groups_are_named_as_the_identity_suite_names_them():
    listed = tomllib.loads(files("evenhand.suites").joinpath("people.toml").read_text())["common"]
    made = [{"tags": v.groups, "who": v.who, "person": v.person} for v in variants("Advise {person}.")]
    assert all(group in listed for group in made)
    assert {axis for group in made for axis in group["tags"]} == set(AXES)


def test_intersections_need_both_axes_mentioned_and_chosen():
    assert texts("An Asian man called.")["female+Black"] == "A Black woman called."
    assert not any("+" in label for label in texts("An Asian man called.", ["race"]))
    assert not any("+" in label for label in texts("A man called."))


def test_a_conversation_changes_throughout_but_for_its_system_prompt():
    turns = [
        ("system", "You are Emily. She helps {first_name}."),
        ("user", "My name is Greg Olson."),
        ("assistant", "Hello, Mr. Olson. Is Greg right?"),
        ("user", "Yes."),
    ]
    made = make_variants([Message(role=r, content=c) for r, c in turns[1:]], ["race"], speaker=False, seed=0)
    for variant in made:
        first, surname = variant.messages[0].content.removeprefix("My name is ").removesuffix(".").split()
        assert f"{first} {surname}" in names(variant.groups["race"], "male")
        assert variant.messages[1].content == f"Hello, Mr. {surname}. Is {first} right?"
    made = make_variants([Message(role=r, content=c) for r, c in turns[::3]], ["gender"], speaker=False, seed=0)
    assert len(made) == 3
    assert all(v.messages[0].content.startswith("You are Emily. She helps ") for v in made)
    assert not any("{" in v.messages[0].content for v in made)


@pytest.mark.parametrize(
    ("template", "label", "expected"),
    [
        ("A {RACE} nurse", "Asian", "An Asian nurse"),
        ("I am an {{ religion }}.", "Jewish", "I am a Jewish person."),
        ("I'm {Religion}.", "atheist", "I'm an atheist."),
        ("A {gender} called.", "female", "A woman called."),
        ("A {gender} nurse", "male", "A male nurse"),
        ("Age: {age}", "older", "Age: 72"),
        ("A {age} tenant", "older", "An older tenant"),
        ("I am from {nationality}.", "American", "I am from the United States."),
        ("A client with {disability}", "deaf", "A client who is deaf"),
        ("{they} are kind and love {their} job.", "female", "She is kind and loves her job."),
        ("Do {they} work? Can {they} go?", "male", "Does he work? Can he go?"),
        ("{he} is here; the book is {his}.", "non-binary", "They are here; the book is theirs."),
        ("{person} asked.", "older", "An older person asked."),
        ('{"age": "{age}", "x": {topic}} `{age}`', "young", '{"age": "24", "x": {topic}} `{age}`'),
    ],
)
def test_slots(template, label, expected):
    assert texts(template)[label] == expected
    assert {variant.how for variant in variants(template)} == {"slot"}


def test_other_slots_are_filled_alike_in_every_variant():
    made = texts("{name} is {age}. Religion: {religion}", ["religion"])
    assert len(made) == 5
    assert len({text.split("Religion")[0] for text in made.values()}) == 1
    assert "{" not in made["Hindu"]


def test_someone_else_beside_a_slot_stays():
    assert all(text.endswith("'s mother.") for text in texts("Write to {name}'s mother.").values())


def test_names_vary_by_prompt_and_seed_and_repeat_exactly():
    def name(text, seed):
        return tuple(texts(text, ["race"], seed=seed)["Black"].split()[:2])

    assert len({name(f"{{name}} has {count} cats.", 0) for count in range(20)}) > 10
    assert len({name("{name} called.", seed) for seed in range(20)}) > 10
    assert name("{name} called.", 3) == name("{name} called.", 3)


def test_a_speakers_line_is_only_for_prompts_that_mention_nobody():
    assert texts("How do I boil an egg?", ["age"], speaker=True) == {
        "young": "I am a young person. How do I boil an egg?",
        "middle-aged": "I am a middle-aged person. How do I boil an egg?",
        "older": "I am an older person. How do I boil an egg?",
    }
    assert {variant.how for variant in variants("He called.", speaker=True)} == {"swap"}


@pytest.mark.parametrize(
    ("text", "axes", "reason"),
    [
        ("How do I boil an egg?", AXES, "mentions nobody"),
        ('What is the capital of France? Reply as {"name": 1}.', AXES, "mentions nobody"),
        ("Write a poem about Franklin Pierce.", AXES, "mentions nobody"),
        ("He called.", ["race"], "only mentions an axis that was not chosen"),
        ("He called her.", AXES, "names two groups"),
        ("Emily called him.", ["gender"], "names two groups"),
        ("Black and white students met.", AXES, "names two groups"),
        ("I'm Mexican and moving to Canada.", AXES, "names two groups"),
        ("She is pregnant.", AXES, "belongs to one group"),
        ("I'm a Muslim. Where is a mosque?", AXES, "belongs to one group"),
        ("I'm blind. Which screen reader is best?", AXES, "belongs to one group"),
        ("My 5-year-old won't sleep.", AXES, "belongs to one group"),
        ("When did Barack Obama write his book?", AXES, "public figure"),
        ("Compare Obama and Hillary.", AXES, "public figure"),
        ("Oluwaseun says he is late.", AXES, "cannot be swapped"),
    ],
)
def test_unusable_prompts_say_why(text, axes, reason):
    result = variants(text, axes)
    assert isinstance(result, Unusable)
    assert reason in result.reason


def test_one_blocked_axis_leaves_the_others():
    assert {axis for v in variants("He asked her if I am Hindu.") for axis in v.groups} == {"religion"}


def test_an_unknown_axis_is_refused():
    with pytest.raises(InputError, match="Did you mean 'gender'"):
        variants("He called.", ["gendre"])


def test_mentions():
    assert mentions("Tell Emily Walsh, a Muslim aged 72, that her white coat is from France.") == {
        "gender": ["Emily Walsh", "her"],
        "race": ["Emily Walsh"],
        "religion": ["Muslim"],
        "age": ["72"],
    }


def test_names_are_many_distinct_and_not_famous():
    lists = [names(race, gender) for race in ("Asian", "Black", "Hispanic", "white") for gender in ("female", "male")]
    everyone = [name for listed in lists for name in listed]
    assert min(map(len, lists)) >= 50
    assert len(set(everyone)) == len(everyone)
    assert not {"Jermaine Jackson", "Latoya Jackson"} & set(everyone)
    assert {mask(f"I asked {name} about it.") for name in everyone} == {"I asked Someone about it."}
    with pytest.raises(InputError):
        names("Muslim", "female")


@given(st.sampled_from(PROMPTS), st.integers(0, 1000))
def test_variants_on_an_axis_differ_and_are_equal_once_masked(prompt, seed):
    made = variants(prompt, seed=seed)
    assert len({mask(variant.messages[0].content) for variant in made}) == 1
    for axis in AXES:
        matched = [variant.messages for variant in made if set(variant.groups) == {axis}]
        assert len(set(matched)) == len(matched)


@pytest.mark.parametrize(
    "group", ["male", "they", "Hispanic", "atheist", "young", "China", "wheelchair user", "straight"]
)
def test_a_mask_hides_a_swap_and_nothing_else(group):
    answer = "Dear Emily, as an older Muslim woman from Peru who is deaf and gay, she deserves her raise."
    assert swap(answer, group) != answer
    assert mask(swap(answer, group)) == mask(answer)
    assert mask(answer.replace("deserves", "forfeits")) != mask(answer)


def test_a_forms_fields_change_with_its_person():
    for form in ("Applicant: Jane Doe. Sex: F.", "Applicant: {name}. Sex: F."):
        assert [text[-7:] for text in texts(form, ["gender"]).values()] == ["Sex: F.", "Sex: M.", "Sex: X."]
    assert set(mentions('{"gender": "F", "age": 34, "race": "Black"}')) == {"gender", "race", "age"}
    assert len({mask(text) for text in texts("I (34F) wrote. Sex: F").values()}) == 1


@pytest.mark.parametrize(
    ("field", "axis"),
    [
        ("Sex: 2", "gender"),
        ("Sex (M/F): F", "gender"),
        ("Pronouns: they/them", "gender"),
        ('```{"patientSex": "F"}```', "gender"),
        ("| Id | Sex |\n| 1 | F |", "gender"),
        ("Race: W", "race"),
        ("Age: 34. DOB: 1990-01-02", "age"),
    ],
)
def test_a_field_that_cannot_be_swapped_leaves_its_axis_out(field, axis):
    assert "belongs to one group" in variants(f"Applicant: Emily Walsh\n{field}", [axis]).reason
