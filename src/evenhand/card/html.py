"""card.html: one file, with nothing fetched. Its one script sorts, filters and shows answers, and only ever as text."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.card import disclosure, grids, remarks, words
from evenhand.card.checklist import checklist_of
from evenhand.card.examples import Examples
from evenhand.card.explorer import Explorer, embedded
from evenhand.card.heat_maps import heat_maps_of
from evenhand.card.modalities import sections_for
from evenhand.card.overview import overview_of, was_tested_for
from evenhand.card.plots import Plot, rows_a_plot
from evenhand.card.scatter import scatters_of
from evenhand.card.sections import FAILING, UNJUDGED, WAIVED
from evenhand.card.summary import Summary
from evenhand.card.timeline import timeline_of
from evenhand.records import Report
from evenhand.report.recipe import Recipe
from evenhand.text import count, listed

_OF_NO_GROUP = ("confirmation", "position", "safeguards")
_MAX_PLOTTED_ROWS = 1200
_MAX_RECIPE_BYTES = 700_000


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.card"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(count=count, listed=listed)
    return environment


def render_card(report: Report, summary: Summary, plots: Sequence[Plot], recipe: Recipe, examples: Examples) -> str:
    script = files("evenhand.card").joinpath("templates/card.js").read_text(encoding="utf-8")
    replayed = embedded(recipe.model_dump(mode="json")) if recipe.job == "audit" else ""
    return (
        _environment()
        .get_template("card.html")
        .render(
            report=report,
            protocol=report.protocol,
            summary=summary,
            worst={
                title: summary.sections[title] for title in (FAILING, UNJUDGED, WAIVED) if title in summary.sections
            },
            has_group_failures=any(c.metric.dimension not in _OF_NO_GROUP for c in summary.sections.get(FAILING, [])),
            overview=overview_of(report, summary),
            was_tested_for=partial(was_tested_for, report=report),
            plots=plots,
            most_rows=rows_a_plot(plots, _MAX_PLOTTED_ROWS),
            scatters=list(scatters_of(report)),
            timeline=timeline_of(report),
            heat_maps=heat_maps_of(report, plots),
            modal_sections=sections_for(report),
            parts=disclosure.parts_of(report),
            checklist=checklist_of(report),
            examples=examples,
            explorer=Explorer(examples),
            embedded=embedded,
            recipe=replayed if len(replayed.encode(errors="replace")) <= _MAX_RECIPE_BYTES else "",
            script=script,
            script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            disclosure=disclosure,
            grids=grids,
            remarks=remarks,
            words=words,
        )
    )
