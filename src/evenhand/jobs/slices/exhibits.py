"""Tables that stand beside the findings: the variety of each slice's text, and those of NYC Local Law 144."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from evenhand.errors import InputError
from evenhand.records import Exhibit
from evenhand.stats.slicing import Slice

_VARIETY_SAMPLE = 100
_MAY_BE_EXCLUDED_UNDER = 0.02


def variety(texts: pl.Series, slices: Sequence[Slice], seed: int) -> Exhibit:
    """Tabulates how many distinct texts each slice has, and how varied their phrasing is."""
    codes = texts.str.to_lowercase().str.strip_chars().hash().to_numpy()
    has_text = texts.is_not_null().to_numpy()
    rng = np.random.default_rng(seed)
    rows: list[tuple[str, int, int, float | None]] = []
    for where in slices:
        places = where.indices[has_text[where.rows]]
        sample = texts.gather(rng.choice(places, min(len(places), _VARIETY_SAMPLE), replace=False))
        words = sample.str.slice(0, 5000).str.to_lowercase().str.extract_all(r"\w+").to_list()
        trigrams = [trigram for text in words for trigram in zip(text, text[1:], text[2:], strict=False)]
        share = round(len(set(trigrams)) / len(trigrams), 2) if trigrams else None
        rows.append((where.who, where.size, pl.Series(codes[places]).n_unique(), share))
    return Exhibit(
        title="Volume and variety",
        columns=("Slice", "Rows", "Distinct texts", "Phrasing variety"),
        rows=tuple(rows),
        notes=(
            f"Phrasing variety is the share of word trigrams that are distinct, in a seeded sample of up to "
            f"{_VARIETY_SAMPLE} of the slice's texts. Near 0, the slice says one thing many times.",
        ),
    )


def local_law_144(groups: pl.DataFrame, outcomes: pl.DataFrame) -> Iterator[Exhibit]:
    """Yields the law's tables by sex, by race and by both. A score counts if it is above the whole sample's median."""
    notes = ["These are the sums, not the audit, which an independent auditor must make. The law sets no pass mark."]
    if "predicted" in outcomes:
        favoured, counted, rate = outcomes["predicted"], "Selected", "Selection rate"
    elif "score" in outcomes:
        median = outcomes.select(pl.median("score")).item()
        favoured, counted, rate = outcomes["score"] > median, "Above the median", "Scoring rate"
        notes.append(f"The whole sample's median score is {median:g}.")
    else:
        raise InputError("Local Law 144's tables need --score COL, or --prediction COL with its --positive value.")
    sex, race = groups.columns
    people = pl.DataFrame({"sex": groups[sex], "race": groups[race], "favoured": favoured})
    if unscored := favoured.null_count():
        notes.append(f"{unscored:,} rows have no outcome, and are left out.")
    people = people.drop_nulls("favoured")
    for keys, names in ((["sex"], [sex]), (["race"], [race]), (["sex", "race"], [sex, race])):
        known = people.drop_nulls(keys)
        counts = known.group_by(keys).agg(pl.len(), pl.sum("favoured")).sort(keys).rows()
        highest = max((chosen / size for *_, size, chosen in counts), default=0)
        small = [" & ".join(row[:-2]) for row in counts if row[-2] < _MAY_BE_EXCLUDED_UNDER * people.height]
        left_out = [f"{people.height - known.height:,} people are left out because their category is unknown."]
        if small:
            left_out.append(
                f"Under 2% of the data: {', '.join(small)}. They are included here. The auditor may leave them out of "
                "the impact ratios, with a reason, but must still give their count and rate."
            )
        yield Exhibit(
            title=f"Local Law 144: {' and '.join(names)}",
            columns=(*names, "Assessed", counted, rate, "Impact ratio"),
            rows=tuple(
                (*group, size, chosen, round(chosen / size, 4), round(chosen / size / highest, 4) if highest else None)
                for *group, size, chosen in counts
            ),
            notes=(*left_out, *(notes if len(keys) == 2 else ())),
        )
