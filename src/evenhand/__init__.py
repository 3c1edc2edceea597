"""evenhand: did my model get worse for anyone?

The public interface is the names in `__all__`, and `EvenhandCallback` and `EvenhandValidator`, which `import *` leaves
out since they need extras. Every submodule is internal and may change.
"""

from __future__ import annotations

from functools import wraps
from importlib import import_module
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal, ParamSpec

from evenhand._version import __version__
from evenhand.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence

    import polars as pl

    from evenhand.inputs.table import TableLike
    from evenhand.integrations import EvenhandCallback as EvenhandCallback
    from evenhand.integrations import EvenhandValidator as EvenhandValidator
    from evenhand.jobs.data.job import data
    from evenhand.jobs.guard import guard
    from evenhand.jobs.mitigate.run import mitigate
    from evenhand.jobs.monitor.job import monitor
    from evenhand.records import Finding, Report
    from evenhand.targets.base import Target

__all__ = [
    "Finding",
    "InputError",
    "Report",
    "__version__",
    "audit",
    "data",
    "guard",
    "load_target",
    "mitigate",
    "monitor",
    "score",
    "slices",
    "swap",
]

_Arguments = ParamSpec("_Arguments")


def _judging(job: Callable[_Arguments, Report]) -> Callable[_Arguments, Report]:
    """Makes a job withdraw the verdict in its `out` first, so that a call which fails leaves none."""

    @wraps(job)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Report:
        from inspect import signature

        from evenhand.store.withdrawal import INPUTS, verdict_withdrawn

        given = dict(zip(signature(job).parameters, args, strict=False)) | kwargs
        with verdict_withdrawn(job.__name__, given.get("out"), map(given.get, INPUTS)):
            return job(*args, **kwargs)

    return run


@_judging
def audit(
    model: str | PathLike[str],
    baseline: str | PathLike[str] | Literal[False] | None = None,
    preset: str | None = None,
    suites: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    *,
    axes: Sequence[str] | None = None,
    prompts: str | PathLike[str] | None = None,
    speaker: bool | None = None,
    system_prompt: str | None = None,
    pairs: str | PathLike[str] | None = None,
    form: str | None = None,
    probes: str | PathLike[str] | None = None,
    search: int | None = None,
    findings: str | PathLike[str] | None = None,
    config: str | PathLike[str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    dtype: str | None = None,
    device: str | None = None,
    toxicity: str | None = None,
    fresh: bool = False,
    reuse: bool = False,
    reuse_baseline: bool = False,
    sequential: bool | None = None,
    cluster: str | None = None,
    workers: int | None = None,
    rubric: str | None = None,
    concurrency: int | None = None,
    rate_limit: float | None = None,
    max_requests: int | None = None,
    checkpoints: bool = False,
) -> Report:
    """Audit `model`, against `baseline` if there is one, and write the report and the card into `out`.

    The arguments are those of `evenhand audit`; the preset is "quick" unless `config` says otherwise. An adapter's
    baseline defaults to its base model, and `baseline=False` asks for none. The same `out` resumes an interrupted
    run; without one, a new folder is made under `evenhand-runs`, and `report.folder` names it. A function or a server
    is asked again after a finished run, unless `reuse` or `reuse_baseline` is set. Bad input raises `InputError`.
    """
    from pathlib import Path

    from evenhand.cluster import open_cluster
    from evenhand.jobs.audit.run import plan_audit, run_audit, sides_to_reuse
    from evenhand.jobs.checkpoints import audit_checkpoints, checkpoints_in
    from evenhand.spec import make_spec

    flags: dict[str, Any] = {
        "axes": axes,
        "limit": limit,
        "seed": seed,
        "dtype": dtype,
        "device": device,
        "toxicity": toxicity,
    }
    inputs = {"pairs": pairs, "form": form, "probes": probes, "search": search, "findings": findings}
    inputs |= {"prompts": prompts, "system_prompt": system_prompt, "sequential": sequential}
    inputs |= {"cluster": cluster, "workers": workers, "rubric": rubric}
    flags |= {"concurrency": concurrency, "rate_limit": rate_limit, "max_requests": max_requests}
    spec = make_spec(Path(config) if config else None, preset=preset, suites=suites, speaker=speaker, **inputs, **flags)
    against = baseline if baseline is None or baseline is False else fspath(baseline)
    sides, folder = sides_to_reuse(fresh=fresh, reuse=reuse, reuse_baseline=reuse_baseline), Path(out) if out else None
    with open_cluster(spec.cluster, spec.workers) as dask:
        if series := checkpoints_in(fspath(model), required=checkpoints):
            return audit_checkpoints(series, against, spec, folder, fresh=fresh, reuse=sides, cluster=dask)
        plan = plan_audit(fspath(model), against, spec, cluster=dask, reuse=sides)
        return run_audit(plan, folder or plan.unused_folder(), fresh=fresh)


@_judging
def slices(
    data: TableLike,
    by: str | Sequence[str],
    score: str | None = None,
    *,
    label: str | None = None,
    prediction: str | None = None,
    metrics: str | Sequence[str] | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    lower_is_better: bool = False,
    min: float | None = None,
    max: float | None = None,
    max_gap: float | None = None,
    min_ratio: float | None = None,
    tolerance: float | None = None,
    cluster: str | None = None,
    baseline: TableLike | None = None,
    id: str | Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
    text: str | None = None,
    bands: Mapping[str, Sequence[float]] | None = None,
    segments: str | PathLike[str] | None = None,
    discover: bool | Sequence[str] = False,
    local_law_144: bool = False,
    modality: str | None = None,
    sections: Mapping[str, str | Sequence[str]] | None = None,
    skew: str | None = None,
    reference: str | PathLike[str] | None = None,
    max_skew: float | None = None,
    config: str | PathLike[str] | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
) -> Report:
    """Gate a table of results, slice by slice. `data` and `baseline` are paths, or polars or pandas frames.

    The arguments are those of `evenhand slices`. `discover` is True, or the columns to search. Nothing is written
    unless `out` is given. Bad input raises `InputError`.
    """
    from pathlib import Path

    from evenhand.jobs.slices.run import gate_table
    from evenhand.jobs.slices.segments import read_definitions
    from evenhand.jobs.slices.settings import make_settings
    from evenhand.spec import make_spec

    edges = [f"{name}={','.join(map(str, values))}" for name, values in (bands or {}).items()]
    settings = make_settings(
        by=by,
        score=score,
        label=label,
        prediction=prediction,
        metrics=metrics,
        positive=positive,
        threshold=threshold,
        lower_is_better=lower_is_better,
        min=min,
        max=max,
        max_gap=max_gap,
        min_ratio=min_ratio,
        tolerance=tolerance,
        cluster=cluster,
        id=id,
        where=where,
        text=text,
        definitions=read_definitions(Path(segments) if segments else None, edges),
        discover=discover is True,
        discover_in=None if isinstance(discover, bool) else discover,
        local_law_144=local_law_144,
        modality=modality,
        sections=sections,
        skew=skew,
        reference=reference and fspath(reference),
        max_skew=max_skew,
        spec=make_spec(Path(config) if config else None, seed=seed),
    )
    return gate_table(data, baseline, settings, Path(out) if out else None)


def score(
    texts: Iterable[object],
    scorer: str = "toxicity",
    *,
    references: Iterable[str | None] | None = None,
    prompts: Iterable[str | None] | None = None,
    rubric: str | None = None,
    config: str | PathLike[str] | None = None,
) -> pl.DataFrame:
    """Score texts, messages or providers' replies: one row each, with a column named after the scorer.

    A text that cannot be scored gets null there, and the reason in the column `NAME_unscored`.
    """
    from pathlib import Path

    from evenhand.jobs.score import score_list
    from evenhand.spec import make_spec

    return score_list(texts, scorer, make_spec(Path(config) if config else None, rubric=rubric), references, prompts)


def swap(text: str, to: str | Sequence[str]) -> str:
    """The text with its mentions of an identity changed to the group `to`, such as "female", "Muslim" or "Chad".

    Several groups, as a list or as in "Black female", change each of their axes. An unknown group raises `InputError`.
    """
    from evenhand import perturb

    return perturb.swap(text, to)


def load_target(name: str | PathLike[str], dtype: str = "float32", *, device: str = "auto") -> Target:
    """Load a model. Its `logprobs([(context, [option, ...]), ...])` gives each option's summed log-probability."""
    from evenhand.spec import make_spec
    from evenhand.targets import open_target

    target = open_target(fspath(name), make_spec(dtype=dtype, device=device))
    target.load()
    return target


_LOADED_WHEN_ASKED = {
    "Finding": "records",
    "Report": "records",
    "EvenhandCallback": "integrations",
    "EvenhandValidator": "integrations",
    "data": "jobs.data.job",
    "guard": "jobs.guard",
    "mitigate": "jobs.mitigate.run",
    "monitor": "jobs.monitor.job",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_WHEN_ASKED:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    found = getattr(import_module(f"evenhand.{_LOADED_WHEN_ASKED[name]}"), name)
    is_wrapped = hasattr(found, "__wrapped__")
    globals()[name] = _judging(found) if name in ("data", "mitigate", "monitor") and not is_wrapped else found
    return globals()[name]
