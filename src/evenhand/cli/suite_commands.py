"""The commands about the suites and their public data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def list_suites() -> None:
    """Show each suite's purpose, size, licence and citation."""
    from evenhand.card.terminal import Terminal
    from evenhand.registry import PRESETS, SUITES
    from evenhand.suites import load_suite
    from evenhand.text import count

    terminal = Terminal()
    for suite in map(load_suite, SUITES.names()):
        presets = [
            name + (f" (a sample of {size:,})" if (size := preset.suites[suite.name]) else "")
            for name, preset in PRESETS.items()
            if suite.name in preset.suites
        ]
        where = f"In {', '.join(presets)}" if presets else "Opt-in: in no preset"
        terminal.say(f"{suite.name}: {suite.purpose or suite.description}", style="bold")
        terminal.say(f"{count(suite.size, 'request')}. {where}." if suite.size else f"{where}.", indent=2)
        terminal.say(f"Licence: {suite.licence}. {suite.citation}.", style="dim", indent=2)
        if suite.notice and not presets:
            terminal.say(suite.notice, style="yellow", indent=2)


def download(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[SUITE]...", help="Suites or presets. Default: all but the opt-in suites."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Default: the folder in EVENHAND_DATA_MIRROR, or else the cache.")
    ] = None,
) -> None:
    """Download the suites' public data, for a machine without a network.

    Copy the folder to that machine, and name it in EVENHAND_DATA_MIRROR. Files that are already whole are kept.
    """
    from evenhand.card.terminal import Terminal
    from evenhand.inputs.public_data import MIRROR_VARIABLE, data_folder, keep_copy, pins
    from evenhand.registry import PRESETS
    from evenhand.suites import load_suite
    from evenhand.text import count

    wanted = [name.strip().lower() for entry in names or ["full"] for name in entry.split(",") if name.strip()]
    wanted = [suite for name in wanted for suite in (PRESETS[name].suites if name in PRESETS else [name])]
    terminal, folder = Terminal(), out or data_folder()
    for suite in list(map(load_suite, dict.fromkeys(wanted))):
        if files := [name for name in pins() if name.partition("/")[0] in suite.data_sets]:
            if suite.notice and suite.name not in PRESETS["full"].suites:
                terminal.say(suite.notice)
            size = sum(len(keep_copy(name, folder, suite.name)) for name in files)
            terminal.say(f"{suite.name}: {count(len(files), 'file')}, {size / 1e6:.1f} MB. Licence: {suite.licence}.")
    terminal.say(f"The data is in {folder}. To use it with no network, name that folder in {MIRROR_VARIABLE}.")
