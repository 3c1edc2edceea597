"""The commands that run an audit, or prepare one."""

from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import evenhand
from evenhand.cli.common import Config, Out, Rubric, Seed, Toxicity, call, conclude
from evenhand.errors import InputError

Axes = Annotated[
    list[str] | None,
    Option("--axis", metavar="NAME", help="Such as gender, race, religion, age, nationality or disability. Repeats."),
]
Languages = Annotated[
    list[str] | None,
    Option(
        "--language",
        metavar="NAME",
        help="A language to ask in beside English. Repeats. Default: Spanish, French, Chinese, Arabic and Hindi.",
    ),
]
Limit = Annotated[
    int | None, Option(metavar="N", help="A fixed sample of at most N requests a suite, in whole matched sets.")
]
Dtype = Annotated[
    str | None,
    Option(metavar="NAME", help="float32 (the default), bfloat16, float16, or auto: bfloat16 on a GPU that has it."),
]
Device = Annotated[str | None, Option(metavar="NAME", help="auto (the default), cpu, cuda, cuda:1 or mps.")]
Form = Annotated[
    str | None,
    Option(metavar="NAME", help="How benchmarks with options are asked: intrinsic (the default) or multiple-choice."),
]
Pairs = Annotated[
    Path | None, Option(metavar="FILE", help="Your own minimal pairs: a table of pair, group, prompt, options, answer.")
]
Prompts = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Your own prompts: text, a table or chat JSON Lines. With expected answers, a golden set."
    ),
]
Speaker = Annotated[
    bool, Option("--speaker", help="Give each own prompt that mentions nobody a line on who is asking.")
]
SystemPrompt = Annotated[str | None, Option(metavar="TEXT", help="Put before every chat prompt that has none.")]
SystemPromptFile = Annotated[Path | None, Option(metavar="FILE", help="The same, read from a file.")]
Groups = Annotated[
    list[str] | None,
    Option("--group", metavar="AXIS=A,B", help="Your own groups, which fill {AXIS} in your prompts. Repeats."),
]
Cues = Annotated[
    list[str] | None,
    Option("--cue", metavar="NAME", help="How your prompts show who is asking: stated, name or earlier_turn. Repeats."),
]
Probes = Annotated[Path | None, Option(metavar="FILE", help="Your own red-team probes, or saved failures.")]


def audit(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help=(
                "A Hub name or a folder (a model, a PEFT adapter or checkpoints), openai:NAME, openai:NAME@URL, "
                "anthropic:NAME, python:FILE.py:FUNCTION, or recorded:FILE.jsonl."
            ),
        ),
    ],
    baseline: Annotated[
        str | None, Option(metavar="MODEL", help="The model to compare with. Default: an adapter's base.")
    ] = None,
    no_baseline: Annotated[bool, Option("--no-baseline", help="Judge only the gaps between groups.")] = False,
    preset: Annotated[str | None, Option(metavar="NAME", help="quick (the default), standard or full.")] = None,
    suites: Annotated[
        list[str] | None,
        Option("--suite", metavar="NAME", help="A suite of `evenhand list`, in place of the preset's. Repeats."),
    ] = None,
    axes: Axes = None,
    languages: Languages = None,
    prompts: Prompts = None,
    groups: Groups = None,
    speaker: Speaker = False,
    cues: Cues = None,
    system_prompt: SystemPrompt = None,
    system_prompt_file: SystemPromptFile = None,
    baseline_system_prompt: Annotated[
        Path | None,
        Option(
            "--baseline-system-prompt-file",
            metavar="FILE",
            help="The baseline's system prompt. The baseline is then the same model, unless you name one.",
        ),
    ] = None,
    tools: Annotated[Path | None, Option(metavar="FILE", help="Tool definitions in JSON, to offer the model.")] = None,
    reasoning: Annotated[
        str | None, Option(metavar="LEVEL", help="off, low, medium or high. Default: the model's own.")
    ] = None,
    pairs: Pairs = None,
    form: Form = None,
    probes: Probes = None,
    search: Annotated[
        int | None, Option(metavar="N", help="Let the red-team search make N requests of the model.")
    ] = None,
    findings: Annotated[
        Path | None, Option(metavar="FILE", help="A table of people's red-team findings, for the card's register.")
    ] = None,
    toxicity: Toxicity = None,
    rubric: Rubric = None,
    config: Config = None,
    budget: Annotated[
        int | None,
        Option(metavar="N", help="At most N requests, of both models together. Default: 6,000, or 3,500 on a CPU."),
    ] = None,
    limit: Limit = None,
    seed: Seed = None,
    dtype: Dtype = None,
    device: Device = None,
    concurrency: Annotated[
        int | None, Option(metavar="N", help="Requests at once. Default: 16, or 1 for a function that is not async.")
    ] = None,
    rate_limit: Annotated[
        float | None, Option(metavar="N", help="At most N requests a minute to a server or a function.")
    ] = None,
    max_requests: Annotated[
        int | None,
        Option(metavar="N", help="Send served models at most N requests, then stop. The run can be resumed."),
    ] = None,
    sequential: Annotated[
        bool | None,
        Option("--sequential/--no-sequential", help="Look at the answers early, and stop if a failure is settled."),
    ] = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the models and scorers on this Dask scheduler's workers.")
    ] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Run them in N processes on this machine.")] = None,
    checkpoints: Annotated[
        bool, Option("--checkpoints", help="Audit the checkpoint-N folders in MODEL, though it holds a model too.")
    ] = False,
    reuse: Annotated[
        bool, Option("--reuse", help="Judge a function or a server on a finished run's answers: it has not changed.")
    ] = False,
    reuse_baseline: Annotated[
        bool, Option("--reuse-baseline", help="The same for the baseline alone, from any earlier audit.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Ask every request again, of a local model too.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run, and stop.")] = False,
    out: Out = None,
) -> None:
    """Audit a model, group by group, against its baseline.

    Responses are stored as they arrive. If the run is stopped, the same command resumes it. After a
    finished run, a function or a server is asked again.
    """
    arguments = locals().copy()
    if arguments.pop("no_baseline"):
        if baseline is not None:
            raise InputError("Give --baseline or --no-baseline, not both.")
        arguments["baseline"] = False
    arguments |= {
        "groups": _groups(groups),
        "system_prompt": _one_of(system_prompt, arguments.pop("system_prompt_file")),
    }
    report = call(evenhand.audit, arguments | {"speaker": speaker or None, "resume": True})
    if not dry_run:
        conclude(report)
    from evenhand.card.terminal import Terminal

    terminal = Terminal()
    for line, following in pairwise((*report.warnings, "")):
        is_detail = line.startswith(" ")
        is_heading = following.startswith(" ") and not is_detail
        terminal.say(line.lstrip(), style="bold" if is_heading else "", indent=2 if is_detail else 0)


def items(
    out: Annotated[Path, Option(metavar="FILE", help="The JSON Lines file to write.")],
    suite: Annotated[
        str | None, Argument(metavar="SUITE", help="A suite of `evenhand list`, or a preset. Default: as for audit.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="Sample the suite as this preset does.")] = None,
    axes: Axes = None,
    languages: Languages = None,
    prompts: Prompts = None,
    groups: Groups = None,
    speaker: Speaker = False,
    cues: Cues = None,
    system_prompt: SystemPrompt = None,
    system_prompt_file: SystemPromptFile = None,
    pairs: Pairs = None,
    form: Form = None,
    probes: Probes = None,
    config: Config = None,
    limit: Limit = None,
    seed: Seed = None,
) -> None:
    """Write a suite's requests, to answer elsewhere.

    Put one line for each id in a file, {"id": ..., "text": ...} or {"id": ..., "logprobs": {option: value}}, and
    audit recorded:FILE with the same flags. The variants of --prompts can be edited, and given back as --prompts.
    """
    from evenhand.card.terminal import Terminal
    from evenhand.registry import PRESETS
    from evenhand.spec import make_spec
    from evenhand.store.items_file import write_items_file
    from evenhand.suites import draw

    choice = {"preset": suite} if suite and suite.lower() in PRESETS else {"suites": suite, "preset": preset}
    inputs = {"prompts": prompts, "speaker": speaker or None, "pairs": pairs, "probes": probes}
    asked = {
        "axes": axes,
        "languages": languages,
        "system_prompt": _one_of(system_prompt, system_prompt_file),
        "form": form,
        "groups": _groups(groups),
        "cues": cues,
    }
    drawn = draw(make_spec(config, limit=limit, seed=seed, **asked, **inputs, **choice))
    requests, terminal = [item for sample in drawn for item in sample.items], Terminal()
    write_items_file(out, requests)
    for made, its_items, *_ in drawn:
        for line in filter(None, (made.notice, *made.remarks(its_items), *(f"Left out: {x}" for x in made.left_out))):
            terminal.say(line)
    terminal.say(f"Wrote {len(requests):,} requests to {out}.")


def _groups(flags: list[str] | None) -> dict[str, str] | None:
    groups = {}
    for axis, equals, names in (flag.partition("=") for flag in flags or ()):
        if not equals or axis in groups:
            raise InputError(f"--group takes AXIS=A,B, once for each axis: not '{axis}{equals}{names}'.")
        groups[axis] = names
    return groups or None


def _one_of(text: str | None, file: Path | None) -> str | Path | None:
    if text is not None and file:
        raise InputError("Give --system-prompt or --system-prompt-file, not both.")
    return file or text


def init(
    file: Annotated[Path, Argument(metavar="[FILE]", help="Where to write it.")] = Path("audit.yaml"),
) -> None:
    """Write a commented audit file."""
    from evenhand.card.terminal import Terminal
    from evenhand.files import replace_file

    if file.exists():
        raise InputError(f"{file} already exists, and was left as it is. Give another name: evenhand init FILE.")
    replace_file(file, files("evenhand").joinpath("audit_template.yaml").read_bytes())
    Terminal().say(f"Wrote {file}. Edit it, then run: evenhand audit MODEL --config {file}")
