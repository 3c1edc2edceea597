"""A YAML file of settings."""

import re
from pathlib import Path
from typing import Any

import yaml

from evenhand.errors import InputError, first_line
from evenhand.files import read_text, unfenced

_MAX_VALUES_A_MEGABYTE = 100_000
_TYPED = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?|true|false|null|", re.IGNORECASE)
# Editors type tabs here and web pages hold no-break spaces. In a block of text, either may be meant.
_LAYOUT = re.compile(r"(?m)^[ \t\xa0]*+(?:-[ \t\xa0]++)*+(?:[\w.-]++:[ \t\xa0]++)?")
_HAS_A_BLOCK_OF_TEXT = re.compile(r"(?m)[:-][ \t\xa0]+[|>][-+\d]*[ \t]*(?:#.*)?\r?$")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        # YAML lets the last of two equal keys win, which would drop a rule in silence.
        seen = set()
        for key, value in node.value:
            name = str(key.value).strip().lower()
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{name}' is given twice", problem_mark=key.start_mark)
            seen.add(name)
            if name == "slice" and isinstance(value, yaml.MappingNode):
                # Group names stay as they are written: Norway's NO is not false, and 02134 keeps its zero.
                for _, group in value.value:
                    if isinstance(group, yaml.ScalarNode) and not group.tag.endswith(":null"):
                        group.tag = self.DEFAULT_SCALAR_TAG
            if name == "groups" and isinstance(value, yaml.MappingNode):
                for _, groups in value.value:
                    self._keep_as_written(groups)
        return super().construct_mapping(node, deep)

    def _keep_as_written(self, groups: yaml.Node) -> None:
        """The same for an axis's groups, but a plain number, true and false keep their types, for a function."""
        entries = groups.value if isinstance(groups, yaml.CollectionNode) else ()
        for node in (node for entry in entries for node in (entry if isinstance(entry, tuple) else [entry])):
            if isinstance(node, yaml.ScalarNode) and not _TYPED.fullmatch(node.value):
                node.tag = self.DEFAULT_SCALAR_TAG


class _TextLoader(_Loader):
    yaml_implicit_resolvers = {}  # noqa: RUF012


def read_settings(path: Path, *, as_text: bool = False, max_megabytes: int = 1) -> dict[str, Any]:
    """With `as_text`, every value stays as it is written."""
    text = unfenced(read_text(path, max_megabytes=max_megabytes))
    if not _HAS_A_BLOCK_OF_TEXT.search(text):
        # Beside lines that are indented with spaces, a tab's width would decide what belongs to what.
        spaces = {0xA0: " "} | ({} if re.search(r"(?m)^[ \xa0]+[^\s#]", text) else {9: "    "})
        text = _LAYOUT.sub(lambda layout: layout[0].translate(spaces), text)
    try:
        loader = (_TextLoader if as_text else _Loader)(text)
        root = loader.get_single_node()
        if root is None:
            return {}
        _check_size(root, path, _MAX_VALUES_A_MEGABYTE * max_megabytes)
        settings = loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = "indent with spaces, not tabs" if "'\\t'" in str(error.problem) else error.problem
        if space := re.search(r"(?m)^ *(?:-|[\w.]+:)?\xa0", text):
            line, problem = (
                f", line {text.count(chr(10), 0, space.start()) + 1}",
                "replace its no-break spaces with plain ones",
            )
        raise InputError(f"{path}{line} is not valid YAML: {problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {first_line(error)}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for an audit file.") from None
    if not isinstance(settings, dict | None):
        raise InputError(f"{path} should hold `key: value` lines. `evenhand init` writes an example.")
    return settings or {}


def _check_size(root: yaml.Node, path: Path, most: int) -> None:
    """Aliases can make a small file stand for an enormous one."""
    waiting = [root]
    for _ in range(most):
        if not waiting or len(waiting) > most:
            break
        node = waiting.pop()
        if isinstance(node, yaml.MappingNode):
            waiting.extend(value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            waiting.extend(node.value)
    if waiting:
        raise InputError(f"{path} expands to more than the limit of {most:,} values.")
