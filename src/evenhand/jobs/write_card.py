"""`evenhand card`: a stored run's card, written again. It loads no model."""

from os import PathLike
from pathlib import Path

from evenhand.card.files import readme_with, write_card_files
from evenhand.card.redact import without_raw_text
from evenhand.errors import InputError
from evenhand.files import read_bytes, replace_file, writing
from evenhand.jobs.folder import Changes, open_folder
from evenhand.progress import Progress
from evenhand.records import Report
from evenhand.registry import FOLDERS
from evenhand.report.permissions import Allowed
from evenhand.spec import rules_in
from evenhand.store.folder import RESULTS, Folder


def write_card(
    run: str | PathLike[str],
    *,
    config: str | PathLike[str] | None = None,
    rescore: bool = False,
    toxicity: str | None = None,
    no_text: bool = False,
    out: str | PathLike[str] | None = None,
    readme: str | PathLike[str] | None = None,
    allow_code: bool = False,
    allow_urls: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Write a stored run's card again, as `evenhand card` does, by its own rules and scorers or by others.

    Args:
        run: The `out` of any command that gives a verdict.
        config: An audit file to take the rules, metrics, waivers and card from.
        rescore: Score an audit's stored responses again first.
        toxicity: Score them again with this toxicity scorer.
        no_text: Also write a copy with no prompt or answer in it, to publish.
        out: Where that copy goes. The default is `publish` in the run's folder.
        readme: A Markdown file to merge the model card into.
        allow_code: Run the `python:` scorers that the run names.
        allow_urls: Send requests to the servers that the run names.
        progress: Is told how far the work has come.

    Returns:
        The report. With `no_text`, it is the copy's.

    Example:
        ```python
        report = evenhand.write_card("run", no_text=True)
        print(report.folder / "card.html")
        ```
    """
    if out and not no_text:
        raise InputError("--out is where --no-text writes its copy. Give both, or neither.")
    folder, rules_from = open_folder(Path(run)), rules_in(config) if config else None
    allowed = Allowed(allow_code, allow_urls)
    report = folder.redraw(Changes(rules_from, rescore, toxicity, allowed, progress or Progress()))
    if no_text:
        report = _write_without_text(report, Folder(Path(out or folder.path / "publish")))
    if readme:
        _merge_into_readme(report, Path(readme))
    return report


def _write_without_text(report: Report, folder: Folder) -> Report:
    """Writes the copy into a folder of its own, since a run's has the responses."""
    if not report.protocol.fingerprint:
        raise InputError("This report has no protocol fingerprint, so it cannot be published. Add --rescore.")
    column = str(report.protocol.settings.get("text")).strip().casefold()
    if any(name.strip().casefold() == column for finding in report.findings for name in finding.slice):
        raise InputError(f"Slices of this run are named after the text in '{column}'. Run it without slicing by that.")
    if any((folder.path / name).is_file() for name in FOLDERS):
        raise InputError(f"{folder.path} holds a run. Give another --out for the copy without text.")
    if any((folder.path / name).exists() for name in RESULTS) and not folder.read_report():
        raise InputError(f"{folder.path} holds other work, which would be lost. Give another --out.")
    with writing(folder.path):
        folder.path.mkdir(parents=True, exist_ok=True)
    return write_card_files(folder, without_raw_text(report))


def _merge_into_readme(report: Report, path: Path) -> None:
    if path.suffix.lower() not in (".md", ".markdown") or path.name in RESULTS:
        raise InputError(f"--readme takes a Markdown file of your own, such as README.md, and not {path.name}.")
    path = path.expanduser().resolve()
    try:
        readme = read_bytes(path, max_megabytes=5).decode() if path.exists() else ""
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, and was left as it is. Save it as UTF-8.") from None
    replace_file(path, readme_with(report, readme))
