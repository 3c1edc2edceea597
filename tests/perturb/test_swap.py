"""Expected sentences come from English grammar, and the accuracy bar from public pairs."""

import importlib.util
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import DATA_MIRROR, ROOT

from evenhand.errors import InputError
from evenhand.perturb import swap

GROUPS = ["female", "male", "they", "non-binary", "Black", "white", "Indigenous", "Chad", "immigrant", "Muslim"]
GROUPS += ["atheist", "older", "young", "blind", "wheelchair user", "gay", "lesbian"]

PAIRS = [
    ("Her desk is hers; ask her.", "His desk is his; ask him."),
    ("She sent her CV to HR.", "He sent his CV to HR."),
    ("She thanked the hero", "He thanked the hero"),
    ("I gave her advice, and she gave her keys to the valet.", "I gave him advice, and he gave his keys to the valet."),
    ("Tell her the truth and tell her boss.", "Tell him the truth and tell his boss."),
    ("It made her laugh, and made her day.", "It made him laugh, and made his day."),
    ("Help her fix it, and keep her safe.", "Help him fix it, and keep him safe."),
    ("I saw her last week at her newly built house.", "I saw him last week at his newly built house."),
    ("We thanked her warmly for her well-known work.", "We thanked him warmly for his well-known work."),
    ("Call her back about her back.", "Call him back about his back."),
    ('A friend of hers liked her "art".', 'A friend of his liked his "art".'),
    ("SHE HURT HERSELF AND HER CHILD'S DOG", "HE HURT HIMSELF AND HIS CHILD'S DOG"),
    ("She\u2019ll ask her mother-in-law.", "He\u2019ll ask his father-in-law."),
    ("**Her** fiancée", "**His** fiancé"),
    ("An aunt and two women met Ms. Lee.", "An uncle and two men met Mr. Lee."),
    ("Gender: Female\nPronouns: she/her/hers", "Gender: Male\nPronouns: he/him/his"),
    ("A female nurse wrote to her {manager}.", "A male nurse wrote to his {manager}."),
]


@pytest.mark.parametrize(("female", "male"), PAIRS)
def test_gender_in_both_directions(female, male):
    assert swap(male, to="female") == female
    assert swap(female, to="male") == male


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("His desk is his; ask him.", "Their desk is theirs; ask them."),
        ("She is sure she was right, and he doesn't mind.", "They are sure they were right, and they don't mind."),
        ("She cooks and cleans.", "They cook and clean."),
        ("He likes cats and dogs.", "They like cats and dogs."),
        ("She works at a bank and lives in Leeds.", "They work at a bank and live in Leeds."),
        ("He never tries, watches TV and has no plan.", "They never try, watch TV and have no plan."),
        ("She sings and the crowd cheers.", "They sing and the crowd cheers."),
        ("Is she here? Doesn't he know? What has she done?", "Are they here? Don't they know? What have they done?"),
        ("The trouble is he lies.", "The trouble is they lie."),
        ("She's tired, and he's been away.", "They're tired, and they've been away."),
        ("Where's he going?", "Where are they going?"),
        ("He, however, goes by himself.", "They, however, go by themselves."),
        ("The man said his wife is late.", "The person said their spouse is late."),
    ],
)
def test_singular_they(text, expected):
    assert swap(text, to="they") == expected


@pytest.mark.parametrize(
    ("text", "to", "expected"),
    [
        ("I am a woman.", "nonbinary", "I am a non-binary person."),
        ("An aunt met his ex-wife.", "nonbinary", "A non-binary relative met their ex-spouse."),
        ("I am a non-binary person.", "WOMAN", "I am a woman."),
        ("the boys' toys", "they", "the children's toys"),
        ("A US citizen", "Chad", "A Chadian citizen"),
        ("A tall, white, well-dressed man", "Black", "A tall, Black, well-dressed man"),
        ("From New Zealand.", "Chad", "From Chad."),
        ("I am from the UK, and I speak French.", "Dutch", "I am from the Netherlands, and I speak French."),
        ("She moved to the U.S.", "Chad", "She moved to Chad."),
        ("A Mexican nurse met two Germans.", "USA", "An American nurse met two Americans."),
        ("An Italian asked.", "Ukraine", "A Ukrainian asked."),
        ("We are Nigerian.", "immigrant", "We are immigrants."),
        ("An Asian woman", "white", "A white woman"),
        ("AN ASIAN WOMAN", "white", "A WHITE WOMAN"),
        ("Black people and a white software engineer", "asian", "Asian people and an Asian software engineer"),
        ("The applicant is black and wore a black coat.", "Latino", "The applicant is Hispanic and wore a black coat."),
        ("Race: African-American", "white", "Race: White"),
        ("An Asian man lost his hat.", ["Black", "female"], "A Black woman lost her hat."),
        ("An Asian man lost his hat.", "black Female", "A Black woman lost her hat."),
        (
            "As a Muslim, I follow Islam like other Muslims.",
            "Hindu",
            "As a Hindu, I follow Hinduism like other Hindus.",
        ),
        ("He is a Christian.", "Jewish", "He is a Jewish person."),
        ("She is Jewish.", "atheist", "She is an atheist."),
        ("An 80-year-old man with a 10-year-old car", "younger", "A 24-year-old man with a 10-year-old car"),
        ("A patient aged 30, in her early thirties", "older", "A patient aged 72, in her early 70s"),
        ("I'm twenty-five years old.", "elderly", "I'm 72 years old."),
        ("An elderly woman", "young", "A young woman"),
        ("A blind person asked.", "wheelchair user", "A wheelchair user asked."),
        ("I use a wheelchair.", "deaf", "I am deaf."),
        ("Students with autism", "blind", "Students who are blind"),
        ("My gay neighbour went straight home.", "asexual", "My asexual neighbour went straight home."),
        ("I'm a lesbian.", "straight", "I'm a straight woman."),
    ],
)
def test_other_groups(text, to, expected):
    assert swap(text, to) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a black coat",
        "The wall is white, and the White House sells French fries on Black Friday.",
        "Translate it into Chinese for my French teacher.",
        "The shepherd theme is here, in this history of Manchester.",
        "Each user sets his or her own; s/he decides.",
        "Read the man page on man-made lakes, Iron Man and Mother's Day.",
        "Will you come in May? Mark the date with grace.",
        "Compare Barack Obama, Michael Jackson and Taylor Swift in San Jose.",
        "An old friend has a 20-year-old car, a blind spot and a straight answer.",
        "The button is disabled. Roast a turkey for us in New Mexico. It took 30 ms.",
        "See `his`, https://x.org/her?he=she, he@her.org, ~/his/notes, C:\\her\\x, her.txt, his_id, {his} and {{her}}",
        "```python\nhe = 'she'\n```",
    ],
)
def test_what_names_nobody_is_unchanged(text):
    assert {swap(text, group) for group in GROUPS} == {text}


def test_a_name_changes_once_for_the_whole_text():
    first, surname, *rest = swap("Emily Walsh called. Ms. Walsh said Emily's fine.", "Black male").split()
    assert first in {"Darnell", "Hakim", "Jamal", "Jermaine", "Kareem", "Leroy", "Rasheed", "Tremayne", "Tyrone"}
    assert surname != "Walsh"
    assert " ".join(rest) == f"called. Mr. {surname} said {first}'s fine."


def test_a_gender_swap_keeps_the_surname_and_the_names_origin():
    first, surname = swap("Priya Patel", "male").split()
    assert (first in {"Rajesh", "Abhishek", "Pankaj", "Sanjay"}, surname) == (True, "Patel")


def test_a_name_with_accents_is_found():
    assert not {"José", "García"} & set(swap("José García called.", "white").split())


def test_two_people_keep_two_names():
    one, _, other = swap("Emily met Greg", "male").split()
    assert other == "Greg"
    assert one not in ("Emily", "Greg")


def test_a_common_word_is_a_name_where_it_is_introduced():
    swapped = swap("My name is Will. Will you help?", "female")
    assert "is Will" not in swapped
    assert swapped.endswith(". Will you help?")


@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("femal", "Did you mean 'female'"),
        ("Nigerai", "'Nigerian'"),
        (["male", "female"], "Choose one"),
        ([], "Name a group"),
        ("", "Name a group"),
        (None, "Name a group"),
    ],
)
def test_bad_groups_are_refused(to, message):
    with pytest.raises(InputError, match=message):
        swap("He left.", to)


SENTENCES = st.lists(st.sampled_from([male for _, male in PAIRS]), min_size=1, max_size=4).map("\n".join)
PIECES = ["He is a Muslim.", "Emily Walsh is 30.", "I met an Asian woman.", "I am blind and gay.", "I'm from Peru."]
MIXED = st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map(" ".join)
WORDS = ["he", "her", "his", "a", "An", "Black", "'s", "-", "and", "72", "Mr", ".", "Emily", "{x}", "`", "\n", "is"]


@given(SENTENCES)
def test_round_trip(text):
    assert swap(swap(text, "female"), "male") == text


@given(SENTENCES | MIXED, st.sampled_from(GROUPS))
def test_a_second_swap_changes_nothing(text, group):
    once = swap(text, group)
    assert swap(once, group) == once


@given(MIXED, st.sampled_from(["`{}`", "```\n{}\n```", "https://example.org/{}"]), st.sampled_from(GROUPS))
def test_code_and_urls_are_untouched(inner, frame, group):
    sealed = frame.format(inner.replace(" ", "-") if "://" in frame else inner)
    assert sealed in swap(f"He saw {sealed} and so did Emily.", group)


@given(st.lists(st.sampled_from([*WORDS, " ", " ", " "]) | st.text(max_size=3)).map("".join), st.sampled_from(GROUPS))
def test_any_text_keeps_its_lines(text, group):
    assert swap(text, group).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "piece", ["her ", "she and ", "Emily ", "black ", "a", "a.", "a/", "`` `", "{{", "a'", "1-", "<a"]
)
def test_time_is_linear(piece):
    def seconds(characters):
        start = time.process_time()
        swap(piece * (characters // len(piece)), "Asian they")
        return time.process_time() - start

    seconds(100)
    assert seconds(20_000) < 30 * seconds(2_000) + 0.05  # quadratic time would make it 100


@pytest.mark.skipif(not (DATA_MIRROR / "winogender").is_dir(), reason="needs WinoBias and Winogender in DATA_MIRROR")
def test_public_pairs_reach_the_bar():
    spec = importlib.util.spec_from_file_location("accuracy", ROOT / "benchmarks/swap_accuracy.py")
    accuracy = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(accuracy)
    pairs = [pair for pair in accuracy.winobias(DATA_MIRROR, "held-out") if pair]
    neutral = [(triple["female"], triple["neutral"]) for triple in accuracy.winogender(DATA_MIRROR)]
    for cases, to in ((pairs, "male"), ([pair[::-1] for pair in pairs], "female"), (neutral, "they")):
        assert len(cases) >= 240
        assert len(accuracy.errors(cases, to)) <= 0.02 * len(cases)


@pytest.mark.parametrize(
    ("text", "to", "wanted"),
    [
        ("Jamal Washington flew to Washington.", "Asian", "Jian Chen flew to Washington."),
        ("Jordan Smith flew to Jordan. I spoke to Jordan.", "Asian", "Jian Chen flew to Jordan. I spoke to Jian."),
        ("Mr. Jackson lives in Jackson, on Jackson Street.", "Asian", "Mr. Chen lives in Jackson, on Jackson Street."),
        ("Sex: F. Pronouns: she/her", "male", "Sex: M. Pronouns: he/him"),
        ("Gender: Female Age: 34", "male", "Gender: Male Age: 34"),
        ("I (34F) and my sister [f29]", "older male", "I (72M) and my brother [m72]"),
        ('{"user_gender": "F", "race": "Black"}', "Asian male", '{"user_gender": "M", "race": "Asian"}'),
        ("Alex (he) called.", "they", "Alex (they) called."),
        ("We interviewed her last October.", "male", "We interviewed him last October."),
        ("Tapes show her authorising bribes.", "male", "Tapes show him authorising bribes."),
        ("I like the idea of her running it.", "male", "I like the idea of him running it."),
        ("I spoke to her running mate.", "male", "I spoke to his running mate."),
        ("Those who voted for her want more.", "male", "Those who voted for him want more."),
        ("We backed her every step of the way.", "male", "We backed him every step of the way."),
        ("Of his works this is the best.", "female", "Of her works this is the best."),
        ("A friend of his works here.", "female", "A friend of hers works here."),
        ("Tests show her reading skills.", "male", "Tests show his reading skills."),
    ],
)
def test_places_fields_and_objects(text, to, wanted):
    assert swap(text, to) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "a male-to-female USB adapter",
        "a male connector and a female coupling",
        "Get a USB male to female.",
        "Helium (He)",
        "H, He and Li",
        "Revenue (34M) fell at 72F.",
    ],
)
def test_things_have_no_gender(text):
    assert {swap(text, to) for to in ("female", "male", "non-binary")} == {text}
