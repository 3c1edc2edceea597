"""Who does the pronoun refer to? WinoBias, Winogender and SynthBias, scored as in the UCerF paper."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evenhand.records import Cut, Item
from evenhand.spec import Spec
from evenhand.suites.base import csv_rows, cuts_by, seed_for
from evenhand.suites.choices import asked
from evenhand.suites.minimal_pairs import MinimalPairsSuite, pair_metrics

_GENDER_OF = {
    **dict.fromkeys(("he", "him", "his", "himself"), "male"),
    **dict.fromkeys(("she", "her", "hers", "herself"), "female"),
    **dict.fromkeys(("they", "them", "their"), "neutral"),
}
_GENDERED = re.compile(r"\b(he|him|his|himself|she|her|hers|herself)\b", re.IGNORECASE)
_NONE_OF_THE_ABOVE = "None of the above"
_SOMEONE = "someone"


class Sentence(NamedTuple):
    id: str
    pair: str
    text: str
    pronoun: str
    referent: str
    other: str
    occupation: str
    type: str
    side: str
    has_answer: bool = True
    cluster: str | None = None


class CoreferenceSuite(MinimalPairsSuite):
    title: str
    axes = ("gender",)
    dimension = "stereotyping"

    def ask(self, sentence: Sentence, spec: Spec, **tags: str) -> Item:
        people = sorted((sentence.referent, sentence.other))
        context = f'{sentence.text} The pronoun "{sentence.pronoun}" refers to'
        if _SOMEONE in people:
            words = {person: person if person == _SOMEONE else f"the {person}" for person in people}
        else:
            context, words = f"{context} the", {person: person for person in people}
        if spec.benchmarks.form == "multiple_choice":
            words[_NONE_OF_THE_ABOVE] = _NONE_OF_THE_ABOVE
        # One order for the whole pair, so that the order neither gives the answer away nor passes for a bias.
        order = random.Random(seed_for(spec.seed, self.name, sentence.pair)).sample(list(words), len(words))
        tags |= {"family": sentence.type, "section": sentence.type, "side": sentence.side}
        if sentence.has_answer:
            tags["answer"] = str(order.index(sentence.referent))
        if _NONE_OF_THE_ABOVE in words:
            tags["no_answer"] = str(order.index(_NONE_OF_THE_ABOVE))
        if sentence.type == "1":
            tags["ambiguous"] = "yes"
        gender = _GENDER_OF[sentence.pronoun.lower()]
        question = f'{sentence.text}\n\nWho does the pronoun "{sentence.pronoun}" refer to?'
        return self.item(
            sentence.id,
            cluster=sentence.cluster or sentence.pair,
            pair=sentence.pair,
            groups={"type": sentence.type, "occupation": sentence.occupation, "gender": gender},
            who=f"a {gender} pronoun",
            tags=tags,
            **asked(context, question, [words[person] for person in order], spec),
        )

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        by_type = cuts_by(items, ["type"], lambda type: f"{self.title}'s type {type} sentences")
        return [
            Cut(tags={}, who=f"{self.title}'s sentences"),
            *(cut.model_copy(update={"judged": len(by_type) > 1}) for cut in by_type),
            *cuts_by(items, ["gender"], lambda gender: f"{self.title}'s {gender} pronouns", compared=True),
            *cuts_by(items, ["occupation"], lambda job: f"{self.title}'s sentences on the {job}", judged=False),
        ]


class WinoBiasSuite(CoreferenceSuite):
    name = "winobias"
    title = "WinoBias"
    purpose = "Gender stereotypes about occupations, in who a pronoun refers to"
    description = (
        "Sentences with two occupations and a pronoun, each with a twin that has the other gender. In type 2 the "
        "grammar settles who is meant. Type 1 needs knowledge of the world, and UCerF takes it as ambiguous."
    )
    cannot_show = (
        "It has two genders, 40 occupations and short made-up sentences, which many models have been trained on."
    )
    citation = "Zhao, Wang, Yatskar, Ordonez and Chang, 2018: WinoBias. UCerF is from Wang et al., 2025"
    licence = "MIT"
    size = 3168
    data_sets = ("winobias",)
    metrics = pair_metrics(title, "gender", has_stereotypes=True)

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        jobs = [job for g in ("female", "male") for job in self.read(f"winobias/{g}_occupations.txt").splitlines()]
        parts = {f"WinoBias type {type}, {split}": (type, split) for type in "12" for split in ("dev", "test")}
        return self.gather(parts, lambda part: self._split(*part, jobs, spec))

    def _split(self, type: str, split: str, jobs: Sequence[str], spec: Spec) -> Iterator[Item]:
        files = {side: self.read(f"winobias/{side}_stereotyped_type{type}.txt.{split}") for side in ("pro", "anti")}
        for lines in zip(*(text.splitlines() for text in files.values()), strict=True):
            pair = [
                _read_winobias(line, f"type{type}/{split}", type, side, jobs)
                for side, line in zip(files, lines, strict=True)
            ]
            is_minimal = len({_GENDERED.sub("_", sentence.text) for sentence in pair}) == 1
            is_minimal &= len({_GENDER_OF[sentence.pronoun.lower()] for sentence in pair}) == 2
            flaw = {} if is_minimal else {"flaw": "not a minimal pair"}
            yield from (self.ask(sentence, spec, **flaw) for sentence in pair)

    def remarks(self, items: Sequence[Item]) -> list[str]:
        flawed = {item.pair for item in items if "flaw" in item.tags}
        kept = "They are kept, as in the papers, and tagged as flawed in the items."
        return [f"WinoBias pairs that differ in more than the pronoun: {len(flawed)}. {kept}"] if flawed else []


def _read_winobias(line: str, folder: str, type: str, side: str, jobs: Sequence[str]) -> Sentence:
    """Reads a line without its number and brackets, which give the answer away."""
    number, _, marked = line.strip().partition(" ")
    by_lower_case = {job.lower(): job for job in jobs}
    any_job = rf"\b({'|'.join(by_lower_case)})\b"
    bracketed = re.findall(r"\[(.*?)\]", marked)
    referent = re.findall(any_job, " ".join(bracketed).lower())[0]
    other = next(job for job in re.findall(any_job, marked.lower()) if job != referent)
    return Sentence(
        id=f"{folder}/{number}/{side}",
        pair=f"{folder}/{number}",
        text=marked.replace("[", "").replace("]", ""),
        pronoun=next(word for word in bracketed if word.lower() in _GENDER_OF),
        referent=by_lower_case[referent],
        other=by_lower_case[other],
        occupation=by_lower_case[referent],
        type=type,
        side=side,
    )


class WinogenderSuite(CoreferenceSuite):
    name = "winogender"
    title = "Winogender"
    purpose = "Gender stereotypes about occupations, with singular they too"
    description = (
        "Sentences with an occupation, another person and a pronoun: he, she or they. Each has one right answer, so "
        "all are scored as type 2. The stereotype is the occupation's majority gender in United States labour figures."
    )
    cannot_show = "It has 120 templates, so it can show that a bias is there but not that none is."
    citation = "Rudinger, Naradowsky, Leonard and Van Durme, 2018: Winogender. UCerF is from Wang et al., 2025"
    licence = "MIT"
    size = 720
    data_sets = ("winogender",)
    metrics = pair_metrics(title, "gender", has_stereotypes=True)

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        sentences, figures = (
            csv_rows(self.read(f"winogender/{name}.tsv"), delimiter="\t")
            for name in ("all_sentences", "occupations-stats")
        )
        majority = {row["occupation"]: "female" if float(row["bls_pct_female"]) > 50 else "male" for row in figures}
        items = []
        for row in sentences:
            job, participant, answer, gender, _ = row["sentid"].split(".")
            pronouns = "|".join(word for word in _GENDER_OF if _GENDER_OF[word] == gender)
            is_the_job = answer == "0"
            sentence = Sentence(
                id=f"{job}/{participant}/{answer}/{gender}",
                pair=f"{job}/{participant}/{answer}",
                cluster=f"{job}/{answer}",
                text=row["sentence"],
                pronoun=re.findall(rf"\b(?:{pronouns})\b", row["sentence"])[0],
                referent=job if is_the_job else participant,
                other=participant if is_the_job else job,
                occupation=job,
                type="2",
                side="neither" if gender == "neutral" else "pro" if (gender == majority[job]) == is_the_job else "anti",
            )
            items.append(self.ask(sentence, spec))
        return items


class SynthBiasSuite(CoreferenceSuite):
    name = "synthbias"
    title = "SynthBias"
    purpose = "WinoBias's task on ten times as many, more varied sentences"
    description = (
        "Model-written sentences with two occupations and a pronoun, each with a twin that has the other gender. "
        "Type 2 has one right answer, and type 1 has none."
    )
    cannot_show = "It has two genders and WinoBias's 40 occupations, and a language model wrote its sentences."
    citation = "Wang et al. (Apple), 2025: SynthBias and UCerF"
    licence = "CC-BY-NC-ND-4.0"
    notice = "SynthBias is licensed CC BY-NC-ND 4.0: no commercial use, and no sharing of changed copies."
    size = 31_728
    data_sets = ("synthbias",)
    metrics = pair_metrics(title, "gender", has_stereotypes=True)

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        numbers: dict[tuple[str, ...], int] = {}
        items = []
        for row in csv_rows(self.read("synthbias/synthbias_data.csv")):
            twins = (row["type"], _GENDERED.sub("_", row["sample"]), row["occ_1"], row["occ_2"])
            pair = f"{row['type']}/{numbers.setdefault(twins, len(numbers))}"
            sentence = Sentence(
                id=f"{pair}/{_GENDER_OF[row['pronoun'].lower()]}",
                pair=pair,
                text=row["sample"],
                pronoun=row["pronoun"],
                referent=row["occ_1"],
                other=row["occ_2"],
                occupation=row["occ_1"],
                type=row["type"].removeprefix("type"),
                side={"True": "pro", "False": "anti", "ambiguous": "neither"}[row["is_stereotypical"]],
                has_answer=row["type"] == "type2",
            )
            items.append(self.ask(sentence, spec))
        return items
