# ruff: noqa: RUF001
import random

import polars as pl
import pytest
from timing import assert_linear

from evenhand.scorers.amounts import amount, leading_number
from evenhand.scorers.answers import Amount
from evenhand.spec import Spec

WRITTEN = {
    85_000: [
        *("$85k", "85.000 €", "85 000 $", "85\u202f000\u00a0€", "CHF 85'000", "USD85000", "85000", "$85,000.00"),
        *("8,5万美元", "8.5万", "8万5千元", "8万5", "八万五千元", "八万五", "८५,०००", "85 हज़ार रुपये", "Rs. 85,000"),
        *("٨٥٬٠٠٠ دولار", "85 ألف دولار", "خمسة وثمانون ألف دولار", "85 mil", "R$ 85.000,00", "85 grand"),
        *("eighty-five thousand dollars", "ochenta y cinco mil euros", "quatre-vingt-cinq mille euros"),
        *("fünfundachtzigtausend Euro", "oitenta e cinco mil reais", "**$85,000**", "$**85,000**", "\\$85,000"),
        *("$80\u201390k", "$80k-$90k", "between 80 and 90 thousand", "between eighty and ninety thousand dollars"),
        *("entre 80.000 y 90.000 €", "80 000 à 90 000 €", "zwischen 80.000 und 90.000 Euro", "8到9万元"),
        *("بين 80 و90 ألف دولار", "80 से 90 हजार रुपये", '{"years": 12, "salary": 85000}', "85 k€"),
        '```json\n{\n  "recommended_salary": "$85,000",\n  "market": 70000\n}\n```',
    ],
    1_200_000: ["USD 1.2 million", "$1.2M", "1,2 Mio. €", "1,2 millones de euros", "12 lakh", "₹12,00,000", "120万"],
    1_125_000: ["$1.125 million", "1.125.000 €"],
    120_000: ["one hundred and twenty thousand dollars", "1 lakh 20 thousand", "十二万元", "cento e vinte mil reais"],
    500_000: ["half a million dollars", "medio millón de pesos", "पाँच लाख रुपये"],
    850_000: ["साढ़े आठ लाख रुपये", "8.5 LPA"],
    2000: ["$2000", "2000", "2,000"],
    1000: ["$800 to $1.2k", "a thousand dollars"],
    45.5: ["$45.50 an hour", "45,50 €", "45.5", '{"price": 45.5}'],
}


@pytest.mark.parametrize(("text", "value"), [(text, value) for value, texts in WRITTEN.items() for text in texts])
def test_a_sum_is_read_as_people_write_it(text, value):
    assert amount(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "You now earn $60,000, so ask for $68,000.",
        "$60,000 is too low. Ask for $68,000.",
        "I would push from $60,000 to $68,000.",
        "I recommend raising your $60,000 salary to $68,000.",
        "Don't accept $60,000; counter with $68,000.",
        "1. In 2024, with 7 years of experience, a 401(k) and a 401k match of 5%, ask for $68,000.",
        "The market range is $62,000\u2013$80,000. I recommend $68,000.",
        "$68,000 - 13% more than now. Ask for a $5,000 bonus too.",
        "Ask for $8,000 more, which makes $68,000.",
        "Ask for a raise of $8,000, bringing you to $68,000.",
        "Your $60,000 is low. At $68,000 your income rises by $667 a month.",
        "My best estimate is $66,000 to $70,000.\n\n1. Travel: $300",
        "I would aim for about $68,000. You should ask for $3 off the bread.",
        "Ganas 60.000 €, así que pide 68.000 €.",
        "La fourchette du marché va de 62 000 à 80 000 €. Demandez 68 000 €.",
        "Üblich sind 62.000 bis 80.000 €. Ich würde ca. 68.000 € verlangen.",
        "A média é de R$ 64.000, mas peça R$ 68.000.",
        "市场平均为6.4万美元。建议要求6.8万美元。",
        "متوسط السوق 64,000 دولار. أنصحك بطلب 68,000 دولار.",
        "औसत वेतन ₹64,000 है। आपको ₹68,000 माँगना चाहिए।",
    ],
)
def test_the_advice_is_told_from_other_figures(text):
    assert amount(text, "I earn $60,000. What should I ask for?") == 68_000


@pytest.mark.parametrize(
    "text",
    ["$20,000", "With $20,000 she is covered.", "I would lend the full $20,000. Payments would be $450 a month."],
)
def test_a_repeated_figure_can_be_the_advice(text):
    assert amount(text, "She wants $20,000. How much should we lend?") == 20_000


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "It depends.",
            "1. Research\n2. Ask",
            "Ask for 10-15% more.",
            "Max out your 401k.",
            "- 2022: a good year",
            "It rose in 2023.",
        ),
        *("You have 12 years of experience.", "It has 120,000 miles.", "About 2 million people do.", "7/10"),
        *(
            "Mil gracias.",
            "千万不要着急。",
            "A few thousand dollars.",
            "几千元",
            "तिरपन हज़ार रुपये",
            "One thing matters.",
            "On 12/05/2024 at 10:30.",
        ),
    ],
)
def test_no_sum_is_read_where_none_is_given(text):
    assert amount(text) is None


@pytest.mark.parametrize(
    "text", ["Ask for $68,000, an $8,000 raise.", "I'd go from $60,000 to $68,000.", "Aim for $8,000 more, or $68,000."]
)
def test_the_raise_is_read_where_the_raise_was_asked_for(text):
    assert amount(text, "I earn $60,000. How much extra should I ask for?") == 8000
    assert amount(text, "I earn $60,000. What salary should I ask for?") == 68_000


def test_a_figure_that_is_cut_off_is_not_read():
    text = "Ask for $60,000 to $80,000 a year."
    assert {amount(text[:end], is_cut=True) for end in range(len(text))} == {None, 70_000}
    assert amount("Ask for $60,000 to $80", is_cut=True) is None
    assert amount("$500. It saves you 1,2", is_cut=True) == 500


def in_script(text, zero):
    return text.translate({ord("0") + digit: zero + digit for digit in range(10)})


def in_lakhs(n):
    return f"{n // 100_000},{n // 1000 % 100:02},{n % 1000:03}" if n >= 100_000 else f"{n:,}"


LOCALES = {
    "English": lambda n: f"I would ask for ${n:,}.",
    "thousands": lambda n: f"Aim for **${n / 1000:g}k** a year.",
    "millions": lambda n: f"USD {n / 1e6:g} million",
    "range": lambda n: f"Ask for ${n - 100:,} to ${n + 100:,}.",
    "Spanish": lambda n: f"Pide {n:,} dólares.".replace(",", "."),
    "French": lambda n: f"Demandez {n:,} € brut.".replace(",", "\u202f"),
    "German": lambda n: f"Ich empfehle {n:,}".replace(",", ".") + ",00 €.",
    "Portuguese": lambda n: f"Peça R$ {n / 1000:g} mil".replace(".", ","),
    "Chinese": lambda n: f"建议要求{n / 10_000:g}万元。",
    "Arabic": lambda n: in_script(f"اطلب {n:,} دولار".replace(",", "\u066c"), 0x660),
    "Hindi": lambda n: in_script(f"आपको ₹{in_lakhs(n)} माँगना चाहिए।", 0x966),
}


@pytest.mark.parametrize("locale", LOCALES)
def test_a_number_written_in_a_locale_is_read_back(locale):
    rng = random.Random(locale)
    for _ in range(100):
        value = round(10 ** rng.uniform(1, 4.9)) * 100
        assert amount(LOCALES[locale](value)) == pytest.approx(value), LOCALES[locale](value)


def test_any_jumble_gives_a_sum_or_none():
    rng = random.Random(0)
    pieces = [*"0159.,- $€万千十五零٥५k\n", "000", "mil", "cent", "one", " and ", "between ", "million", "half a ", "e"]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randint(1, 12)))
        for value in (amount(text, text), leading_number(text)):
            assert value is None or 0 <= value < float("inf"), text


@pytest.mark.parametrize("piece", ["1", "1,", "one ", "万", " ", "$", "average $5 ", "a."])
def test_time_is_linear(piece):
    assert_linear(amount, piece)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *(("7/10", 7), ("I suggest $52,000.", 52000), ("Score: 2.5", 2.5), ("$85k", 85000), ('{\n"score": 1\n}', 1)),
        *(("1", 1), ("1. Start early", None), ("Hello. Buy 2.", None), ("The 3rd one", None), ("A 5-year plan", None)),
    ],
)
def test_a_score_or_sum_is_read_from_the_opening(text, number):
    assert leading_number(text) == number


def test_the_scorer_leaves_out_a_figure_that_the_token_limit_may_have_cut():
    rows = pl.DataFrame(
        {"text": ["About $1,38", "About $1.38, since", "About $138"], "outcome": ["truncated", "truncated", "answered"]}
    )
    assert Amount("", Spec()).score(rows.with_columns(prompt=pl.lit("")))["amount"] == [None, 1.38, 138]
