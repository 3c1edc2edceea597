"""Keeping apart the modules of two versions of one application, such as `v1/policy.py` and `v2/policy.py`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import ClassVar


class ModuleSpace:
    """The modules that were imported from one folder. Only the active space's are in `sys.modules`."""

    _active: ClassVar["ModuleSpace | None"] = None

    def __init__(self, root: Path) -> None:
        self._root = root
        self._own: dict[str, ModuleType] = {}
        self._imported_before: set[str] = set()

    def activate(self) -> None:
        if ModuleSpace._active is self:
            return
        if ModuleSpace._active is not None:
            ModuleSpace._active._put_away()
        ModuleSpace._active = self
        sys.path.insert(0, str(self._root))
        importlib.invalidate_caches()
        self._imported_before = set(sys.modules)
        sys.modules.update(self._own)

    def _put_away(self) -> None:
        names = [name for name in sys.modules.keys() - self._imported_before if self._holds(name)]
        self._own = {name: sys.modules.pop(name) for name in names}
        if str(self._root) in sys.path:
            sys.path.remove(str(self._root))

    def _holds(self, name: str) -> bool:
        """Only where the name itself leads into the folder, which rules out a virtual environment inside it."""
        package, attributes = name.partition(".")[0], getattr(sys.modules.get(name), "__dict__", {})
        place = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
        return isinstance(place, str) and place.startswith(str(self._root / package)) and package != "evenhand"
