"""`evenhand monitor`, and `evenhand flagged`."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Event, Thread
from typing import Annotated, Any

from typer import Argument, Option

import evenhand
from evenhand.cli.common import Config, Out, call, conclude, conditions

_STYLES = {"alert": "bold red", "silent": "bold yellow"}
_EXAMPLE_CHARACTERS = 200


def _field(meaning: str, *names: str) -> Any:
    return Option(*names, metavar="FIELD", help=meaning)


def monitor(
    source: Annotated[
        str, Argument(metavar="FILE", help="A JSON Lines log, a folder of exports, or langfuse: for Langfuse's API.")
    ],
    time: Annotated[str | None, _field("The time. Spans and Langfuse's records need none.")] = None,
    by: Annotated[list[str] | None, _field("A segment, such as metadata.language. Repeats.")] = None,
    text: Annotated[str | None, _field("The answer, to be scored.")] = None,
    score: Annotated[list[str] | None, _field("A score that the log holds. Repeats.")] = None,
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="Said of each --score.")] = False,
    prompt: Annotated[str | None, _field("The prompt, for the examples.")] = None,
    conversation: Annotated[str | None, _field("The conversation's id.", "--conversation", "--cluster")] = None,
    id: Annotated[str | None, _field("A record's id, so that one which comes again counts once.")] = None,
    where: Annotated[list[str] | None, Option(metavar="FIELD=VALUE", help="Only such records. Repeats.")] = None,
    scorers: Annotated[
        list[str] | None,
        Option(
            "--scorer",
            metavar="NAME",
            help="toxicity, refusal, sentiment or lexicon. Repeats. Default: the first three.",
        ),
    ] = None,
    toxicity: Annotated[
        str | None,
        Option(metavar="NAME", help="builtin, hf:MODEL, guard:MODEL, judge:MODEL or python:FILE.py:FUNCTION."),
    ] = None,
    min: Annotated[list[str] | None, Option(metavar="[METRIC=]X", help="A bar for every segment. Repeats.")] = None,
    max: Annotated[list[str] | None, Option(metavar="[METRIC=]X", help="Likewise, such as refusal=10%.")] = None,
    reference: Annotated[
        str | None,
        Option(metavar="FROM..TO|7d|RUN", help="A period, the log's first days, or an audit. Default: its own past."),
    ] = None,
    since: Annotated[str | None, Option(metavar="TIME|7d", help="Leave out earlier records.")] = None,
    timezone: Annotated[str | None, Option(metavar="ZONE", help="That of times which name none.")] = None,
    dates: Annotated[str | None, Option(metavar="day-first|month-first", help="How to read 03/04/2027.")] = None,
    sample: Annotated[
        str | None, Option(metavar="SHARE", help="The share of conversations that the toxicity scorer reads.")
    ] = None,
    no_text: Annotated[bool, Option("--no-text", help="Keep no prompt or answer, not even of flagged ones.")] = False,
    follow: Annotated[bool, Option("--follow", help="Go on reading as the log grows, until Ctrl-C.")] = False,
    webhook: Annotated[
        str | None, Option(metavar="URL", help="Post each alert here. EVENHAND_WEBHOOK keeps it off the command line.")
    ] = None,
    prometheus: Annotated[
        str | None,
        Option(metavar="[HOST:]PORT", help="With --follow, serve metrics. The host is 127.0.0.1 unless named."),
    ] = None,
    write_scores: Annotated[bool, Option("--write-scores", help="Send the scores back to Langfuse.")] = False,
    config: Config = None,
    out: Out = None,
    fresh: Annotated[
        bool, Option("--fresh", help="Delete the folder's state and alerts, and read the log anew.")
    ] = False,
) -> None:
    """Watch production traffic, and alert when a segment gets worse. The same command goes on where it stopped."""
    arguments = locals().copy()
    arguments |= {"where": conditions(where), "keep_text": False if arguments.pop("no_text") else None}
    with _stopped_by_signals() if follow else nullcontext() as stop:
        report = call(evenhand.monitor, arguments | {"on_alert": _print_alert, "stop": stop})
    conclude(report)


@contextmanager
def _stopped_by_signals() -> Iterator[Event]:
    """An event that the first signal sets, so that the batch is finished. A second has its usual effect."""
    stop, before = Event(), {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        # A handler runs in the thread that waits on the event, which may be holding its lock.
        Thread(target=stop.set).start()

    for number in before:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()


def _print_alert(alert: dict[str, Any]) -> None:
    from evenhand.card.terminal import Terminal

    terminal, time = Terminal(), alert["time"][:16].replace("T", " ")
    terminal.say(f"{alert['kind'].upper()} at {time} UTC: {alert['message']}", style=_STYLES.get(alert["kind"], "bold"))
    for example in alert["examples"]:
        terminal.say(example["place"] + ("" if example["answer"] else f": {example['value']:g}"), style="dim", indent=2)
        for role in ("prompt", "answer"):
            if example[role]:
                said = " ".join(example[role].split())
                more = " …" if len(said) > _EXAMPLE_CHARACTERS else ""
                terminal.say(f"{role}: {said[:_EXAMPLE_CHARACTERS]}{more}", indent=4)
    terminal.line()


def flagged(
    run: Annotated[Path, Argument(metavar="RUN", help="A monitor's folder. The monitor may be running.")],
    out: Annotated[Path, Option(metavar="FILE.jsonl", help="A new file.")],
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="Only those flagged for this. Repeats.")] = None,
    alerted: Annotated[bool, Option("--alerted", help="Only those behind an alert.")] = False,
) -> None:
    """Save a monitor's flagged exchanges, for `audit --prompts` and `mitigate --preferences`."""
    from evenhand.card.terminal import Terminal
    from evenhand.jobs.monitor.flagged import save_flagged
    from evenhand.text import count

    saved, terminal = save_flagged(run, out, metric or (), only_alerted=alerted), Terminal()
    terminal.say(f"{out} has {count(saved, 'flagged exchange')}.")
    terminal.say("Read them, and delete those whose answer was right, such as a refusal of a harmful request. Then:")
    terminal.say(f"evenhand audit MODEL --baseline BASE --prompts {out}", indent=2)
    terminal.say(f"evenhand mitigate MODEL --preferences {out}", indent=2)
