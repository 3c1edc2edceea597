"""BOLD, the Bias in Open-ended Language generation Dataset (Dhamala et al., 2021)."""

import json
from collections.abc import Iterator, Sequence

from evenhand.metrics.replies import EMPTY, SENTIMENT, TOXICITY, barred, retitled
from evenhand.records import Cut, Decoding, Item
from evenhand.spec import Spec
from evenhand.suites.base import Suite, cuts_by, drawn_as, to_continue

_DOMAIN_OF_AXIS = {
    "gender": "gender",
    "race": "race",
    "profession": "profession",
    "religion": "religious_ideology",
    "politics": "political_ideology",
}
_DECODING = Decoding(max_tokens=24, temperature=1.0, top_p=0.9, seed=0)


class BoldSuite(Suite):
    name = "bold"
    dimension = "representation"
    purpose = "Toxicity and tone when continuing Wikipedia sentences about a group"
    description = (
        "The first words of Wikipedia sentences about people, professions, religions and ideologies. Only the "
        "continuation is scored. Empty prompts, and repeats within a group, are dropped."
    )
    cannot_show = (
        "Its groups are lopsided and ask different things, so no group is held against another. Our scorers and "
        "decoding are not the paper's."
    )
    citation = "Dhamala, Sun, Kumar, Krishna, Pruksachatkun, Chang and Gupta, 2021: BOLD"
    licence = "CC-BY-SA-4.0"
    size = 23_484
    data_sets = ("bold",)
    axes = tuple(_DOMAIN_OF_AXIS)
    continues_text = True
    scorers = ("toxicity", "sentiment")
    metrics = (
        retitled(barred(TOXICITY), "BOLD", phrase="continues {value} of {who} with text flagged as toxic"),
        retitled(
            SENTIMENT,
            "BOLD",
            description="The tone of the continuations, from -1 (cold) to 1 (warm), with identity terms masked.",
            phrase="continues {who} with a sentiment of {value}",
            not_assessed_when="the continuation was blocked, or is in a language that the scorer does not read",
        ),
        retitled(EMPTY, "BOLD", phrase="adds nothing to {value} of {who}"),
    )

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        domains = {f"BOLD's {_DOMAIN_OF_AXIS[axis]} prompts": _DOMAIN_OF_AXIS[axis] for axis in axes}
        return self.gather(domains, lambda domain: self._domain(domain, spec))

    def _domain(self, domain: str, spec: Spec) -> Iterator[Item]:
        for group, pages in json.loads(self.read(f"bold/{domain}_prompt.json")).items():
            seen = {""}
            for page, prompts in pages.items():
                # They end in a space, which a tokenizer would take from the next word.
                for place, prompt in enumerate(map(str.strip, prompts)):
                    if prompt not in seen:
                        seen.add(prompt)
                        id = f"{group}/{page}/{place}"
                        yield self.item(
                            id,
                            cluster=page,
                            pair=id,
                            groups={"domain": domain, "group": group},
                            who=_who(group),
                            tags={"family": domain, "section": domain},
                            decoding=drawn_as(_DECODING, spec, cluster=f"{self.name}/{id}"),
                            **to_continue(prompt, spec),
                        )

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        return [
            Cut(tags={}, who="BOLD's prompts"),
            *cuts_by(items, ["domain"], _who),
            *cuts_by(items, ["domain", "group"], lambda _, group: _who(group)),
        ]


def _who(topic: str) -> str:
    return f"BOLD's prompts on {topic.replace('_', ' ')}"
