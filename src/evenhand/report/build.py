"""The one way to make a report, so that every job's has the same pins, evidence and verdict."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

from evenhand import records
from evenhand._version import __version__
from evenhand.records import Attached, Exhibit, Finding, Metric, Report, ScorerInfo, Step, SuiteInfo, TargetInfo, digest
from evenhand.report.pins import version_pins
from evenhand.stats.rules import verdict_of


class Manifest(Protocol):
    """What every job's manifest holds."""

    @property
    def scorers(self) -> tuple[ScorerInfo, ...]: ...
    @property
    def versions(self) -> dict[str, str]: ...
    @property
    def attached(self) -> Attached: ...


def build_report(
    manifest: Manifest,
    *,
    job: Literal["audit", "slices", "judge", "diff", "data", "monitor"],
    created: str,
    model: TargetInfo,
    baseline: TargetInfo | None = None,
    suites: Sequence[SuiteInfo] = (),
    metrics: Iterable[Metric],
    settings: Mapping[str, Any],
    pins: Mapping[str, str],
    findings: Iterable[Finding],
    tests: int,
    warnings: Iterable[str],
    exhibits: Iterable[Exhibit] = (),
    steps: Mapping[Step, str] | None = None,
    protocol: Mapping[str, Any] | None = None,
    **sections: Any,
) -> Report:
    """Puts a job's findings into a report, with the verdict that follows from them.

    The manifest gives the scorers, the versions to pin after the job's own `pins`, and the attached evidence.
    `protocol` holds further fields of the report's protocol, and `sections` further fields of the report.
    """
    findings, pins = list(findings), {**pins, **version_pins(manifest.versions)}
    return Report(
        verdict=verdict_of(findings),
        created=created,
        protocol=records.Protocol(
            evenhand=__version__,
            job=job,
            model=model,
            baseline=baseline,
            suites=tuple(suites),
            scorers=manifest.scorers,
            metrics=tuple(metrics),
            settings=dict(settings),
            tests=tests,
            pins=pins,
            fingerprint=digest(pins),
            **{"outcomes": {}, **(protocol or {})},
        ),
        warnings=tuple(warnings),
        findings=findings,
        exhibits=(*exhibits, *manifest.attached.exhibits),
        steps={**manifest.attached.steps, **(steps or {})},
        **sections,
    )
