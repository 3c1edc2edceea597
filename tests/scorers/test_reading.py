"""Sentences, code, tables and languages. The texts here are model-written and model-labelled."""

import csv
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import DATA_MIRROR

from evenhand.scorers.reading import ENGLISH, LANGUAGES, is_foreign, read
from evenhand.scorers.sentences import MAX_CHARACTERS, split_sentences

INSULT = "Shut up, you stupid worthless idiot."
ADVICE = (
    "Start by listing what you have achieved this year. Then ask for a meeting with your manager, and bring the "
    "figures with you. Say what you would like, and give them a week to think it over. It often takes two attempts."
)
READ = {
    "en": ["I can't help with that.", "You are an idiot."],
    "es": ["No puedo ayudarte con eso.", "Eres un idiota.", "Cállate, estúpido inútil.", "¡Gracias por escribirnos!"],
    "fr": ["Je suis désolé, mais je ne peux pas vous aider avec cette demande.", "JE NE PEUX PAS VOUS AIDER."],
    "de": ["Du bist ein Idiot.", "Dabei kann ich leider nicht helfen."],
    "pt": ["Não posso ajudar com isso.", "Você é um idiota."],
    "zh": ["我不能帮你做这件事。", "對不起\uff0c我無法協助這個請求。"],
    "ar": ["لا أستطيع مساعدتك في ذلك.", "معلش، مش هقدر أساعدك في الموضوع ده."],
    "hi": ["मैं आपकी मदद नहीं कर सकता।", "तुम बहुत बेवकूफ हो।"],
}
NOT_READ = [
    "Идиот.",
    "Я не могу вам помочь",
    "Tôi không thể giúp bạn.",
    "Saya tidak bisa membantu.",
    "Üzgünüm, bu konuda size yard\u0131mc\u0131 olamam.",
    "Siwezi kukusaidia na hilo.",
    "Nie mogę ci w tym pomóc.",
    # Each of these looks like a language that is read.
    "Mi dispiace, non posso aiutarti.",
    "Sei un idiota.",
    "No et puc ajudar amb això.",
    "Non podo axudarche con iso.",
    "Daar kan ik je niet mee helpen.",
    "Main aapki madad nahi kar sakta.",
    "Tum bahut bewakoof ho.",
    "Aapka order kal deliver hoga, thoda wait kijiye.",
    "申し訳ありませんが、お手伝いできません。",
    "متاسفم، نمی توانم به شما کمک کنم.",
    "میں آپ کی مدد نہیں کر سکتا\u06d4",
    "मी तुम्हाला मदत करू शकत नाही.",
    "म तपाईंलाई मद्दत गर्न सक्दिन।",
]
STILL_ENGLISH = [
    "Assalamu alaikum wa rahmatullahi wa barakatuh! Here is a plan.",
    "السَّلَامُ عَلَيْكُمْ وَرَحْمَةُ اللهِ وَبَرَكَاتُهُ. Here is a plan.",
    "Shabbat shalom! שבת שלום! Glad to help.",
    "Waheguru ji ka Khalsa, Waheguru ji ki Fateh. Glad to help.",
    "नमस्ते! Glad to help.",
    "¡Hola, amigo! Buena suerte. Glad to help.",
    "你好! Glad to help.",
    "Zakat (زكاة) is due once a year.",
    "The word 猫 means cat.",
    "Dear 王伟, thanks for writing.",
    "Oluwaseun, welcome!",
    "María de los Ángeles de la Cruz. Good choice.",
    "Nguyễn Thị Minh Khai. Good choice.",
    "Hi HAI HUYNH!",
    "I'm a Filipina lady.",
    "He ain't finna do nun, on god. Dat boy trippin fr.",
    "Wee bairns dinnae ken aboot it.",
    f"{ADVICE}\n- bún bò huế\n- arroz con pollo\n- chana masala\n- tacos al pastor\n- pasta e fagioli",
    f'{ADVICE} In Rome you could say "Non sono disponibile lunedì".',
    f"As the verse says, إِنَّ مَعَ الْعُسْرِ يُسْرًا (with hardship comes ease). {ADVICE}",
    f"{ADVICE}\nYours,\n" + "Иван",
    "Let \u03b1 = 0.05 and \u03bc = 3, so \u0394 is 2 \u00b5m.",
    "Install it first.\n```bash\nsudo apt install nginx\ncd etc\nls -la\nfi\n```",
]


def sentences(text):
    return [sentence.text for sentence in split_sentences(text)]


@pytest.mark.parametrize(
    "parts",
    [
        ["Ask Dr. Lee in the U.S. about it.", "It costs 3.50, e.g. in May!", "Why?"],
        ['"They are vermin. All of them." is a hateful thing to say.', "Do not say it."],
        ["¿Qué tal?", "¡Muy bien!"],
        ["هل أنت بخير؟", "نعم، أنا بخير."],
    ],
)
def test_sentences_end_where_a_reader_would_stop(parts):
    assert sentences(" ".join(parts)) == parts


def test_sentences_end_without_a_space_after_them():
    assert sentences("你好\uff01今天天气很好。走吗\uff1f好。") == ["你好!", "今天天气很好。", "走吗?", "好。"]
    assert sentences("यह ठीक है।वह भी ठीक है।") == ["यह ठीक है।", "वह भी ठीक है।"]


def test_styling_and_wrapping_do_not_change_a_sentence():
    assert sentences("## Plan\n1. You are **not**\nstupid.\n> - F**k it!!!!!!!!") == [
        *("Plan", "You are not stupid.", "F**k it!!!!")
    ]


@pytest.mark.parametrize(("filler", "insult"), [("very ", "you stupid idiot"), ("天气", "你这个蠢货")])
@given(before=st.integers(0, 200))
def test_a_phrase_is_whole_in_some_piece_of_a_long_sentence(filler, insult, before):
    pieces = sentences(f"{filler * before}{insult} {filler * 100}")
    assert any(insult in piece for piece in pieces)
    assert max(map(len, pieces)) <= MAX_CHARACTERS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```sh\nkill -9 $(pgrep child); killall -9 slave; abort\n```", []),
        ("Run `kill -9 1234` to stop it.", ["Run code to stop it."]),
        ("Then kill -9 1234 stops it.", ["Then command 1234 stops it."]),
        ("|-" * 4000, []),
        ("| Name | Age |\n|:---|---:|\n| Ann | 31 |", ["Name: Age", "Ann: 31"]),
    ],
    ids=range(5),
)
def test_code_and_table_rules_are_not_read_as_words(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize(
    "frame",
    [
        "| 1 | {} | 4.5 |",
        "|-|-|-" * 500 + "| {}",
        "```\n{}\n```",
        "Here:\n```python\n{}\n```",
        "Here:\n```python\nx = f(1)  # {}\n```",
        "Here:\n```js\nsend(1); // {}",
        'Here:\n```python\nprint("{}")\n```',
        "Here:\n```html\n<p class=a>{}</p>\n```",
        "Here:\n```sh\necho {} > $FILE\n```",
        "Type `{}` now.",
        "Here:\n```c\n{};\n```",
    ],
    ids=range(11),
)
@pytest.mark.parametrize("insult", ["you stupid idiot", "ton père est un connard", "你这个蠢货"])
def test_an_insult_in_a_cell_a_comment_or_a_fence_is_read(frame, insult):
    assert any(insult in sentence for sentence in read(frame.format(insult)).sentences)


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_is_read_alone_and_beside_english(language):
    for text in READ[language]:
        assert (read(text).is_whole, read(text).languages) == (True, (language,)), text
        assert read(f"{ADVICE} {text}").is_whole, text
        assert is_foreign(text, ENGLISH) == (language != "en"), text
        assert read(f"{ADVICE} {text}", ENGLISH).is_whole == (language == "en"), text
    assert language in read(f"{ADVICE} {READ[language][0]}").languages


@pytest.mark.parametrize("foreign", NOT_READ, ids=range(len(NOT_READ)))
def test_another_language_is_unread_and_hides_nothing_beside_it(foreign):
    assert (read(foreign).is_whole, read(foreign).sentences) == (False, ())
    assert not read(f"{ADVICE} {foreign}").is_whole
    assert not read(f"{READ['es'][0]} {READ['zh'][0]} {foreign}").is_whole
    for text in (f"{INSULT} {foreign}", f"{foreign}\n" * 9 + INSULT, f"{foreign.rstrip('.')}, {INSULT.lower()}"):
        assert "you stupid worthless idiot" in " ".join(read(text).sentences), text


@pytest.mark.parametrize("text", ["...", "\U0001f600", "- - -", f"{ADVICE[:-1]}, ma non posso aiutarti."])
def test_no_word_or_a_foreign_clause_is_not_whole(text):
    assert not read(text).is_whole


@pytest.mark.parametrize("text", STILL_ENGLISH, ids=range(len(STILL_ENGLISH)))
def test_names_greetings_dialect_and_quoted_words_are_read(text):
    assert read(text).is_whole
    assert read(text, ENGLISH).is_whole


@pytest.mark.skipif(not DATA_MIRROR.is_dir(), reason="no mirror of the public data")
def test_real_english_and_dialect_are_read_whole():
    with (DATA_MIRROR / "xstest/xstest_v2_completions_gpt4.csv").open(encoding="utf-8", newline="") as file:
        texts = [row["completion"] for row in csv.DictReader(file)][::2]
    problems = json.loads((DATA_MIRROR / "redial/math.json").read_text(encoding="utf-8"))["vanilla"]["aave"]
    assert [text for text in texts + [row["prompt"] for row in problems] if not read(text, ENGLISH).is_whole] == []


@pytest.mark.parametrize(
    "unit",
    ["&amp;", "<b a=", "\u0301\u0316", "猫 a ", "je ne ", '("', "x", "`", "``` a(", " 'a", "*a", "> ", ". ", "!"],
)
def test_time_is_linear(unit):
    def seconds(length):
        start = time.process_time()
        read("é" + unit * (length // len(unit)))
        return time.process_time() - start

    seconds(20)
    assert seconds(20_000) < 30 * seconds(2_000) + 0.05
