"""evenhand inside other libraries. None of them is imported until its integration is asked for."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand.integrations.guardrails import EvenhandValidator
    from evenhand.integrations.trainer import EvenhandCallback

__all__ = ["EvenhandCallback", "EvenhandValidator"]


def __getattr__(name: str) -> Any:
    if name == "EvenhandCallback":
        from evenhand.targets.local import require_local_extra

        require_local_extra(name)
        from evenhand.integrations.trainer import EvenhandCallback

        return EvenhandCallback
    if name == "EvenhandValidator":
        from evenhand.integrations.guardrails import EvenhandValidator

        return EvenhandValidator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
