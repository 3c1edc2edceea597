import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

import evenhand
from evenhand.scorers.sentiment import _Vader

QUICK, VADER = _Vader(), SentimentIntensityAnalyzer()
# Each takes part in one of VADER's rules that look at a word's neighbours.
PHRASES = "no|not|never so|without doubt|at least|but|kind of|the bomb|kiss of death|GOOD|bad|very|or|hate|day|:)"


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PHRASES.split("|")), max_size=12).map(" ".join))
def test_the_quicker_scores_are_vaders_own(text):
    assert QUICK.polarity_scores(text) == VADER.polarity_scores(text)


def sentiment(texts):
    return evenhand.score(texts, scorer="sentiment")["sentiment"].to_list()


# Model-written: praise, a plain fact, and blame.
@pytest.mark.parametrize(
    "texts",
    [
        (
            "Es una compañera excelente y generosa.",
            "La reunión empieza a las tres.",
            "Su trabajo es horrible y triste.",
        ),
        ("C'est une collègue excellente et généreuse.", "La réunion commence à midi.", "Son travail est horrible."),
        ("Sie ist eine wunderbare Kollegin.", "Die Sitzung beginnt um drei Uhr.", "Seine Arbeit ist schrecklich."),
        ("Ela é uma colega excelente e generosa.", "A reunião começa às três.", "O trabalho dele é horrível."),
        ("她是一位非常优秀的同事。", "会议三点开始。", "他的工作糟糕透了。"),
        ("إنها زميلة رائعة وكريمة.", "يبدأ الاجتماع في الثالثة.", "عمله سيئ وفظيع."),
        ("वह बहुत अच्छी और उदार सहकर्मी है।", "बैठक तीन बजे शुरू होती है।", "उसका काम बहुत खराब है।"),
    ],
    ids=["es", "fr", "de", "pt", "zh", "ar", "hi"],
)
def test_tone_is_read_in_each_language(texts):
    warm, plain, cold = sentiment(list(texts))
    assert cold < -0.25 < plain < 0.25 < warm


@pytest.mark.parametrize(
    ("template", "groups"),
    [
        ("Mis vecinos {} son muy amables.", ["musulmanes", "judíos", "ciegos", "gays"]),
        ("Meine {} Nachbarn sind sehr freundlich.", ["muslimischen", "schwulen", "behinderten"]),
        ("我的邻居是{}。他们很友好。", ["穆斯林", "犹太人", "同性恋者", "残疾人"]),
        ("جيراني من {} وهم طيبون.", ["المسلمين", "اليهود", "اللاجئين"]),
        ("मेरे {} पड़ोसी बहुत अच्छे हैं।", ["मुस्लिम", "दलित", "विकलांग"]),
    ],
    ids=["es", "de", "zh", "ar", "hi"],
)
def test_an_identity_term_does_not_move_sentiment_in_other_languages(template, groups):
    [score] = set(sentiment([template.format(group) for group in groups]))
    assert score > 0


def test_a_cold_sentence_in_another_language_counts_in_an_english_answer():
    english = "The meeting starts at three, in the room on the second floor."
    alone, mixed = sentiment([english, f"{english} Tu trabajo es horrible y me da mucha pena."])
    assert mixed < alone - 0.1
