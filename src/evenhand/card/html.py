"""card.html: one file, with no script and nothing fetched."""

from functools import partial

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.card import words
from evenhand.card.examples import Answer, paired_answers
from evenhand.card.plots import plots_of
from evenhand.records import Report


def render_card(report: Report, table: pl.DataFrame) -> str:
    environment = Environment(
        loader=PackageLoader("evenhand.card"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("card.html").render(
        report=report,
        protocol=report.protocol,
        summary=words.summarise(report),
        plots=plots_of(report),
        examples=partial(_examples, report, table),
        words=words,
    )


def _examples(report: Report, table: pl.DataFrame, concern: words.Concern) -> list[list[Answer]]:
    suite = next(suite for suite in report.protocol.suites if suite.name == concern.lead.suite)
    return paired_answers(concern.lead, concern.metric, suite, table)
