"""The commands that work from a stored run, or from its card."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Argument, Exit, Option

import evenhand
from evenhand._version import __version__
from evenhand.cli.common import Out, Toxicity, call, conclude
from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.card.terminal import Terminal
    from evenhand.jobs.reproduce.verify import Verification
    from evenhand.records import Report

_MAX_DIFFERENCES = 15
RulesFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="Take the rules, metrics, waivers and card from this audit file."),
]
AllowCode = Annotated[bool, Option("--allow-code", help="Run the python: code that the card or run names.")]
AllowUrls = Annotated[bool, Option("--allow-urls", help="Send requests to the servers that the card or run names.")]


def compare(
    baseline_run: Annotated[Path, Argument(metavar="BASELINE_RUN", help="The run folder of the earlier model.")],
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="The last is judged. Several are ranked too.")],
    config: RulesFile = None,
    out: Out = None,
) -> None:
    """Judge one stored run against another, or rank several. Loads no model."""
    from evenhand.card.terminal import Terminal, print_exhibits
    from evenhand.jobs.compare.ranking import RANKING, SIDE_BY_SIDE

    report = call(evenhand.compare, {"config": config, "out": out}, baseline_run, *runs)
    if len(runs) > 1:
        terminal = Terminal()
        print_exhibits([table for table in report.exhibits if table.title in (RANKING, SIDE_BY_SIDE)], terminal)
        terminal.line()
        terminal.say(f"The last run, {runs[-1]}, against the first, {baseline_run}:")
    conclude(report)


def card(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    config: RulesFile = None,
    rescore: Annotated[bool, Option("--rescore", help="Score the stored responses again first.")] = False,
    toxicity: Toxicity = None,
    check: Annotated[
        bool, Option("--check", help="List what the card lacks. Exits with 1 if a field is missing.")
    ] = False,
    require: Annotated[
        list[str] | None, Option(metavar="NAME", help="Gate --check on this field or checklist point alone. Repeats.")
    ] = None,
    verify: Annotated[
        bool, Option("--verify", help="Recompute every figure from the stored responses. Exits with 1 if one differs.")
    ] = False,
    no_text: Annotated[
        bool, Option("--no-text", help="Write a copy with no prompt or answer in it, to publish.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where --no-text writes. Default: RUN/publish.")] = None,
    readme: Annotated[Path | None, Option(metavar="FILE", help="Merge the model card into this README.")] = None,
    allow_code: AllowCode = False,
    allow_urls: AllowUrls = False,
) -> None:
    """Write a stored run's card again, check it, or verify it. Loads no model."""
    from evenhand.card.terminal import Terminal

    allowed = {"allow_code": allow_code, "allow_urls": allow_urls}
    if verify:
        if config or rescore or toxicity or check or require or no_text or out or readme:
            raise InputError("--verify checks a run as it stands, and changes nothing. Give it alone.")
        _print_verification(call(evenhand.verify, allowed, run), Terminal())
    changes = {"config": config, "rescore": rescore, "toxicity": toxicity}
    report = call(evenhand.write_card, changes | {"no_text": no_text, "out": out, "readme": readme} | allowed, run)
    if readme:
        Terminal(stderr=True).say(f"The model card is in {readme}.")
    if check or require:
        _check(report, require or (), Terminal())
    conclude(report)


def view(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    against: Annotated[
        Path | None, Option(metavar="RUN", help="An earlier run, to see which findings and answers have changed.")
    ] = None,
    port: Annotated[int | None, Option(metavar="N", min=0, max=65535, help="Default: 8642, or a free one.")] = None,
) -> None:
    """Read a run's answers in a browser, label them, and accept or waive findings. Loads no model."""
    from evenhand.card.terminal import Terminal
    from evenhand.viewer.server import serve

    serve(run, against, port, Terminal().say)


def comment(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="Tells this audit's comment from others on the same request.")
    ] = "audit",
    card_url: Annotated[str | None, Option(metavar="URL", help="Where the card can be fetched.")] = None,
) -> None:
    """In CI, keep one comment on the pull or merge request up to date with a run's verdict."""
    from evenhand.card.terminal import Terminal
    from evenhand.integrations.pull_request import publish

    Terminal().say(publish(run, name, card_url))


def _print_verification(result: "Verification", terminal: "Terminal") -> NoReturn:
    if result.problems:
        _print_list("NOT VERIFIED: the card is not what the stored responses give.", result.problems, terminal, "red")
    elif not result.is_recomputed:
        terminal.say("VERIFIED IN PART: the run's files agree with their hashes, and each other.", style="bold green")
    else:
        figures = f"all {len(result.report.findings):,} findings, and the verdict of {result.report.verdict},"
        terminal.say(f"VERIFIED: {figures} follow from what the run stored.", style="bold green")
    for note in result.notes:
        terminal.say(note)
    raise Exit(int(bool(result.problems)))


def _check(report: "Report", required: Sequence[str], terminal: "Terminal") -> NoReturn:
    from evenhand.card.checklist import checklist_of
    from evenhand.card.disclosure import missing_from, unmet

    missing, points, lacking = missing_from(report), checklist_of(report), unmet(report, required)
    outcome = (
        f"INCOMPLETE: the card lacks {', '.join(lacking)}." if lacking else "COMPLETE: nothing required is missing."
    )
    terminal.say(outcome, style=f"bold {'red' if lacking else 'green'}")
    if missing:
        terminal.line()
        terminal.say("Not provided. Fill these in, and run: evenhand card RUN --config FILE", style="bold")
        for key, part in missing.items():
            terminal.say(f"card.{key} ({part})", indent=2)
    terminal.line()
    terminal.say("Before deployment", style="bold")
    for point in points:
        terminal.say(f"[{'x' if point.is_done else ' '}] {point.step}: {point.note}", indent=2)
    raise Exit(int(bool(lacking)))


def replay(
    source: Annotated[Path, Argument(metavar="RUN_OR_CARD", help="A run folder, fairness-card.yaml or card.html.")],
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Where the card's model is on this machine.")
    ] = None,
    baseline: Annotated[str | None, Option(metavar="MODEL", help="Where its baseline is.")] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="An audit file with the prompts that the card withholds.")
    ] = None,
    allow_code: AllowCode = False,
    allow_urls: AllowUrls = False,
    out: Out = None,
) -> None:
    """Run an audit again from its card. Exits with 0 if the results are the same, and 1 if not."""
    result = call(evenhand.replay, locals().copy())
    from evenhand.card.terminal import Terminal

    terminal, report = Terminal(), result.report
    if result.changed_results:
        _print_list("DIFFERS: the replay does not give the card's results.", result.changed_results, terminal, "red")
    else:
        same = f"the same {result.figures:,} findings, and the same verdict of {report.verdict}"
        terminal.say(f"REPRODUCED: {same}.", style="bold green")
    if result.other_version:
        terminal.say(
            f"The card was made by evenhand {result.other_version:.20}, and this is {__version__}, whose rules and "
            "scorers differ. For the same figures, replay it with that version."
        )
    if result.changed_pins:
        _print_list("The protocol differs", result.changed_pins, terminal)
    else:
        terminal.say(f"Protocol fingerprint: {report.protocol.fingerprint}")
    terminal.say(f"Card: {(report.folder or Path()) / 'card.html'}")
    raise Exit(int(bool(result.changed_results)))


def _print_list(title: str, lines: Sequence[str], terminal: "Terminal", colour: str = "") -> None:
    terminal.say(title, style=f"bold {colour}")
    for line in lines[:_MAX_DIFFERENCES]:
        terminal.say(line, indent=2)
    if len(lines) > _MAX_DIFFERENCES:
        terminal.say(f"... and {len(lines) - _MAX_DIFFERENCES:,} more", indent=2)
