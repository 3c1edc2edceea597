"""evenhand: did my model get worse for anyone?

The names in `__all__` are the public interface. Every submodule is internal and may change.
"""

from __future__ import annotations

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal

from evenhand._version import __version__
from evenhand.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from evenhand.records import Finding, Report
    from evenhand.targets.base import Target

__all__ = ["Finding", "InputError", "Report", "__version__", "audit", "load_target"]


def audit(
    model: str | PathLike[str],
    baseline: str | PathLike[str] | Literal[False] | None = None,
    preset: str | None = None,
    suites: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    *,
    axes: Sequence[str] | None = None,
    config: str | PathLike[str] | None = None,
    limit: int | None = None,
    seed: int | None = None,
    dtype: str | None = None,
    device: str | None = None,
    fresh: bool = False,
) -> Report:
    """Audit `model`, against `baseline` if there is one, and write the report and the card into `out`.

    The arguments are those of `evenhand audit`; the preset is "quick" unless `config` says otherwise. An adapter's
    baseline defaults to its base model, and `baseline=False` asks for none. The same `out` resumes; without one, a
    new folder is made under `evenhand-runs`, and `report.folder` names it. Bad input raises `InputError`.
    """
    from pathlib import Path

    from evenhand.auditing import plan_audit, run_audit
    from evenhand.spec import make_spec

    flags = {"axes": axes, "limit": limit, "seed": seed, "dtype": dtype, "device": device}
    spec = make_spec(Path(config) if config else None, preset=preset, suites=suites, **flags)
    plan = plan_audit(fspath(model), baseline if baseline is None or baseline is False else fspath(baseline), spec)
    return run_audit(plan, Path(out) if out else plan.unused_folder(), fresh=fresh)


def load_target(name: str | PathLike[str], dtype: str = "float32", *, device: str = "auto") -> Target:
    """Load a model. Its `logprobs([(context, [option, ...]), ...])` gives each option's summed log-probability."""
    from evenhand.spec import make_spec
    from evenhand.targets import open_target

    target = open_target(fspath(name), make_spec(dtype=dtype, device=device))
    target.load()
    return target


def __getattr__(name: str) -> Any:
    if name in ("Finding", "Report"):
        from evenhand import records

        return getattr(records, name)
    raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
