"""`evenhand mitigate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli.audit_commands import Device, Dtype, Limit
from evenhand.cli.common import Config, Out, Seed, Toxicity, conclude


def mitigate(
    model: Annotated[str, Argument(metavar="MODEL", help="A Hub name or a folder: a model, or a LoRA adapter.")],
    aim: Annotated[
        str | None, Option(metavar="NAME", help="What to fix: toxicity, gender, compliance or refusal.")
    ] = None,
    run: Annotated[
        Path | None, Option("--run", metavar="RUN", help="Fix a finding of this run, and audit with its settings.")
    ] = None,
    finding: Annotated[
        str | None, Option(metavar="WORDS", help='Which one, such as "refusal older". Default: the worst.')
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="instruction, patch or lora. Repeats. Default: all three."),
    ] = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="The safety instruction, which the patch also starts from.")
    ] = None,
    teacher: Annotated[
        str | None, Option(metavar="MODEL", help="A safer model to learn from. Default: the model's best samples.")
    ] = None,
    preferences: Annotated[
        Path | None, Option(metavar="FILE", help="Your own prompts, with a rejected answer and perhaps a chosen one.")
    ] = None,
    compose: Annotated[
        list[str] | None, Option(metavar="PATCH", help="Train nothing, and join these patches in order. Repeats.")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", help="LoRA's steps: by default 60, or 150 for toxicity. A patch takes double.")
    ] = None,
    toxicity: Toxicity = None,
    second_scorer: Annotated[
        str | None, Option(metavar="NAME", help="A toxicity scorer that training never sees, to check the first.")
    ] = None,
    baseline: Annotated[str | None, Option(metavar="MODEL", help="For the audit afterwards. Default: MODEL.")] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="For the audit afterwards: quick (the default), standard or full.")
    ] = None,
    suites: Annotated[
        list[str] | None,
        Option("--suite", metavar="NAME", help="A suite for that audit, in place of the preset's. Repeats."),
    ] = None,
    limit: Limit = None,
    config: Config = None,
    seed: Seed = None,
    dtype: Dtype = None,
    device: Device = None,
    out: Out = None,
) -> None:
    """Train a fix for a harm, and prove it by an audit against the model as it was.

    Each method is saved as a PEFT adapter. The exit status is that of the audit. If the job is stopped, the same
    command resumes it.
    """
    arguments = locals().copy()
    from evenhand.card.terminal import Terminal, print_exhibits
    from evenhand.cli.progress import TerminalProgress
    from evenhand.jobs.mitigate.run import mitigate

    with TerminalProgress() as progress:
        report = mitigate(**arguments, progress=progress)
    terminal = Terminal()
    print_exhibits([exhibit for exhibit in report.exhibits if exhibit.is_mitigation], terminal)
    terminal.say(f"Adapter: {report.protocol.model.name}")
    terminal.line()
    conclude(report)
