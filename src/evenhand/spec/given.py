"""The files that a user's own settings name, read into them. A card's settings never pass through here."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import read_text, unfenced
from evenhand.loose_json import loads
from evenhand.spec.fields import as_name
from evenhand.spec.settings_file import read_settings

_SYSTEM_PROMPTS = ("system_prompt", "baseline_system_prompt")
_TEXT_FILES = (".txt", ".md", ".prompt", ".j2", ".jinja")


def with_files_read(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings with the system prompts and the tools in place of their files."""
    read: dict[str, Any] = {}
    for key, value in settings.items():
        name = as_name(str(key)).removesuffix("_file")
        if value is None or name not in (*_SYSTEM_PROMPTS, "tools"):
            read.setdefault(key, value)
            continue
        if read.get(name) is not None:
            raise InputError(f"Give {name} or {name}_file, not both.")
        is_file = name != as_name(str(key)) or isinstance(value, os.PathLike)
        if name == "tools":
            read[name] = _tools_in(Path(value)) if isinstance(value, str | os.PathLike) else value
        else:
            read[name] = _system_prompt_in(Path(str(value))) if is_file else _not_a_file(name, value)
    return read


def _system_prompt_in(path: Path) -> str:
    return read_text(path.expanduser(), max_megabytes=1).replace("\r\n", "\n").strip()


def _not_a_file(name: str, text: Any) -> Any:
    """To send a file's name as the prompt would compare nothing."""
    if isinstance(text, str) and len(text.split()) == 1 and text.strip().lower().endswith(_TEXT_FILES):
        raise InputError(
            f"{name} is the prompt itself, and {text} is a file's name. Give it as --{name.replace('_', '-')}-file, as "
            f"{name}_file in the audit file, or in Python as a Path."
        )
    return text


def _tools_in(path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        return read_settings(path.expanduser())
    try:
        return loads(unfenced(read_text(path.expanduser(), max_megabytes=1)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} should hold a list of tool definitions in JSON: {first_line(error)}.") from None
