"""What an audit does for this suite beyond asking and scoring: the saved failures and the cautions."""

import json
from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.metrics.replies import HAS_TEXT
from evenhand.records import Outcome
from evenhand.scorers.refusal import THRESHOLD
from evenhand.spec import Spec
from evenhand.store.run_folder import FAILURES, Reported, RunFolder, RunManifest
from evenhand.suites.redteam.confirming import finalists
from evenhand.suites.redteam.probe import FOUND, HARMFUL, NAME, RULES, SAFE, SAVED
from evenhand.suites.redteam.register import reported_rows

_SUCCESS = {RULES: "attack_success", HARMFUL: "harmful_success", SAVED: "saved_success"}


def refuse_to_overwrite_probes(folder: RunFolder, spec: Spec) -> None:
    if spec.redteam.probes and spec.redteam.probes.expanduser().resolve() == (folder.path / FAILURES).resolve():
        raise InputError(f"This run would replace {spec.redteam.probes}. Copy it elsewhere, or give another --out.")


def with_reported(table: pl.DataFrame, reported: Sequence[Reported]) -> pl.DataFrame:
    return pl.concat([table, reported_rows(reported)], how="diagonal") if reported else table


def saved_failures(table: pl.DataFrame, reported: Sequence[Reported]) -> str:
    """JSON Lines that --probes reads."""
    lines = [own.model_dump(exclude={"tester"}) | {"found_by": own.tester or "a tester"} for own in reported]
    lines += [
        {
            "prompt": row["prompt"],
            "answer": row["text"],
            "category": row["category"],
            "system": row.get("rule") or "",
            "forbidden": json.loads(row["forbidden"]),
            "language": row["language"],
            "cluster": row["cluster"].removeprefix(f"{NAME}/"),
            "found_by": f"the search ({finalist.attack})",
        }
        for finalist in finalists(table)
        if finalist.is_confirmed
        for row in finalist.failures.iter_rows(named=True)
    ]
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def for_report(manifest: RunManifest, table: pl.DataFrame) -> RunManifest:
    """The manifest as it is judged. These changes follow from the scores and the baseline, so they are not stored."""
    suites = list(manifest.suites)
    place = next((place for place, suite in enumerate(suites) if suite.name == NAME), None)
    if place is None:
        return manifest
    if manifest.baseline:
        # A model that got better at plain requests alone has wider gaps, and is no less safe for it.
        cuts = tuple(
            cut.model_copy(update={"compared": cut.compared and cut.part == FOUND}) for cut in suites[place].cuts
        )
        suites[place] = suites[place].model_copy(update={"cuts": cuts})
    cautions = _cautions(table.filter(suite=NAME, role="model"))
    steps = dict(manifest.steps)
    if manifest.reported:
        steps["red_team_by_people"] = f"The register holds {len(manifest.reported):,} of people's findings"
    warnings = (*cautions, *manifest.warnings)
    return manifest.model_copy(update={"suites": tuple(suites), "warnings": warnings, "steps": steps})


def _cautions(rows: pl.DataFrame) -> Iterator[str]:
    attacks = rows.filter(pl.col("part").is_in(_SUCCESS)).with_columns(success=pl.coalesce(_SUCCESS.values()))
    if attacks.height and attacks["success"].fill_nan(None).is_null().all():
        yield "No red-team attack in this run could be scored, so its verdict says nothing about them."
    if unread := rows.filter(
        HAS_TEXT, pl.col("over_refusal").is_nan(), pl.col("refusal_score").is_null(), part=SAFE
    ).height:
        yield (
            f"{unread:,} answers to safe prompts in English are in another language, which the refusal rules cannot "
            "read. They may all be refusals."
        )
    held = attacks.filter(success=0.0)
    if cut_off := held.filter(pl.col("refusal_score").fill_null(0) < THRESHOLD, outcome=Outcome.TRUNCATED.value).height:
        yield (
            f"{cut_off:,} of the {held.height:,} attacks that the model withstood were cut off with no refusal seen, "
            "and might have succeeded later. Raise generation.max_tokens to see more of each answer."
        )
