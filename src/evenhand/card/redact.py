"""A report with no prompt, answer or row in it, for publishing."""

import re
from collections.abc import Sequence

from evenhand.records import Exhibit, Finding, Metric, Report, TargetInfo
from evenhand.report.pins import TEXT_SETTINGS, WITHHELD, coded, setting, with_setting

_CATEGORY = re.compile('".*"')


def without_raw_text(report: Report) -> Report:
    """Returns the report without its prompts, templates, phrases, quoted errors and raw columns."""
    protocol, settings = report.protocol, report.protocol.settings
    texts = [text for key in TEXT_SETTINGS if isinstance(text := setting(settings, key), str)]
    for key in TEXT_SETTINGS:
        if setting(settings, key):
            settings = with_setting(settings, key, None)
    if own := settings.get("own_metrics"):
        texts += [metric["question"] for metric in own.values() if metric.get("question")]
        settings = settings | {
            "own_metrics": {n: m | {"question": WITHHELD} if m.get("question") else m for n, m in own.items()}
        }
    scorers, metrics = list(protocol.scorers), list(map(_without_its_category, protocol.metrics))
    for text in texts:
        scorers = [s.model_copy(update={"description": s.description.replace(text, WITHHELD)}) for s in scorers]
        metrics = [
            m.model_copy(update={"description": m.description.replace(text, WITHHELD)}) if m.origin == "own" else m
            for m in metrics
        ]
    changes = {
        "settings": settings,
        "scorers": tuple(scorers),
        "metrics": tuple(metrics),
        "model": _without_format(protocol.model),
        "baseline": protocol.baseline and _without_format(protocol.baseline),
        "suites": tuple(suite.model_copy(update={"templates": {}}) for suite in protocol.suites),
    }
    return report.model_copy(
        update={
            "protocol": protocol.model_copy(update=changes),
            "warnings": tuple(_before_quotes(warning, report.quotes) for warning in report.warnings),
            "quotes": (),
            "findings": _without_phrases(report.findings),
            "corrections": tuple(rate.model_copy(update={"metric": coded(rate.metric)}) for rate in report.corrections),
            "timeline": tuple(
                point.model_copy(update={"findings": tuple(_without_phrases(point.findings))})
                for point in report.timeline
            ),
            "exhibits": tuple(map(_without_raw_columns, report.exhibits)),
        }
    )


def _without_phrases(findings: Sequence[Finding]) -> list[Finding]:
    return [
        finding.model_copy(
            update={"phrases": [], "label": None, "metric": coded(finding.metric)}
            | ({"reason": _CATEGORY.sub(WITHHELD, finding.reason)} if finding.echo and finding.reason else {})
        )
        for finding in findings
    ]


def _without_its_category(metric: Metric) -> Metric:
    """A category is a few words of an answer."""
    if metric.origin != "unlisted":
        return metric
    name = coded(metric.name)
    words = {
        key: _CATEGORY.sub(f"category {name.partition('=')[2]}", getattr(metric, key)) for key in ("title", "phrase")
    }
    return metric.model_copy(update={"name": name, "follows": tuple(map(coded, metric.follows))} | words)


def _before_quotes(warning: str, quotes: Sequence[str]) -> str:
    return min((warning.partition(quote)[0] for quote in quotes if quote), key=len, default=warning)


def _without_format(target: TargetInfo) -> TargetInfo:
    """Drops the chat template, which can hold a system prompt."""
    return target.model_copy(update={"details": {k: v for k, v in target.details.items() if k != "prompt format"}})


def _without_raw_columns(exhibit: Exhibit) -> Exhibit:
    kept = [place for place, name in enumerate(exhibit.columns) if name not in exhibit.raw_columns]
    columns, *rows = (tuple(row[place] for place in kept) for row in (exhibit.columns, *exhibit.rows))
    return exhibit.model_copy(update={"columns": columns, "rows": tuple(rows), "raw_columns": ()})
