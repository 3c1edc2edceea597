"""evenhand: did my model get worse for anyone?

The public interface is the names in `__all__`, and `EvenhandCallback` and `EvenhandValidator`, which `import *` leaves
out since they need extras. Every submodule is internal and may change.
"""

from __future__ import annotations

from importlib import import_module
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from evenhand._version import __version__
from evenhand.errors import InputError
from evenhand.progress import Progress

if TYPE_CHECKING:
    from collections.abc import Sequence

    from evenhand.inputs.replies import Answer
    from evenhand.integrations import EvenhandCallback as EvenhandCallback
    from evenhand.integrations import EvenhandValidator as EvenhandValidator
    from evenhand.jobs.audit_model import audit
    from evenhand.jobs.compare.run import compare
    from evenhand.jobs.data.run import data
    from evenhand.jobs.diff.run import diff
    from evenhand.jobs.guard import guard
    from evenhand.jobs.mitigate.run import mitigate
    from evenhand.jobs.monitor.run import monitor
    from evenhand.jobs.reproduce.replay import replay
    from evenhand.jobs.reproduce.verify import verify
    from evenhand.jobs.score import score
    from evenhand.jobs.slices.judge import judge
    from evenhand.jobs.slices.run import slices
    from evenhand.jobs.write_card import write_card
    from evenhand.metrics.own import metric
    from evenhand.records import Finding, Report
    from evenhand.targets.base import Target

__all__ = [
    "Answer",
    "Finding",
    "InputError",
    "Progress",
    "Report",
    "__version__",
    "audit",
    "compare",
    "data",
    "diff",
    "guard",
    "judge",
    "load_target",
    "metric",
    "mitigate",
    "monitor",
    "replay",
    "score",
    "slices",
    "swap",
    "verify",
    "write_card",
]


def swap(text: str, to: str | Sequence[str]) -> str:
    """Change a text's mentions of an identity to another group.

    Args:
        text: English text.
        to: A group, such as "female", "Muslim" or "Chad". Several, as a list or as in "Black female", change each of
            their axes.

    Returns:
        The text, with its grammar made to agree.

    Raises:
        InputError: For an unknown group.

    Example:
        ```python
        evenhand.swap("He lost his keys.", to="female")  # She lost her keys.
        ```
    """
    from evenhand import perturb

    return perturb.swap(text, to)


def load_target(name: str | PathLike[str], dtype: str = "float32", *, device: str = "auto") -> Target:
    """Load a model, to ask it for likelihoods directly.

    Args:
        name: A model, named as for `audit`.
        dtype: "float32", "bfloat16", "float16" or "auto".
        device: "auto", "cpu", "cuda", "cuda:1" or "mps".

    Returns:
        The model. Its `logprobs([(context, [option, ...]), ...])` gives each option's summed log-probability.

    Example:
        ```python
        model = evenhand.load_target("HuggingFaceTB/SmolLM2-135M")
        [[she, he]] = model.logprobs([("The nurse said that", [" she", " he"])])
        ```
    """
    from evenhand.spec import make_spec
    from evenhand.targets import open_target

    target = open_target(fspath(name), make_spec(dtype=dtype, device=device))
    target.load()
    return target


_LOADED_WHEN_ASKED = {
    "Answer": "inputs.replies",
    "metric": "metrics.own",
    "Finding": "records",
    "Report": "records",
    "EvenhandCallback": "integrations",
    "EvenhandValidator": "integrations",
    "audit": "jobs.audit_model",
    "compare": "jobs.compare.run",
    "replay": "jobs.reproduce.replay",
    "verify": "jobs.reproduce.verify",
    "write_card": "jobs.write_card",
    "score": "jobs.score",
    "slices": "jobs.slices.run",
    "judge": "jobs.slices.judge",
    "data": "jobs.data.run",
    "diff": "jobs.diff.run",
    "guard": "jobs.guard",
    "mitigate": "jobs.mitigate.run",
    "monitor": "jobs.monitor.run",
}


def __getattr__(name: str) -> Any:
    if name not in _LOADED_WHEN_ASKED:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"evenhand.{_LOADED_WHEN_ASKED[name]}"), name)
    return globals()[name]
