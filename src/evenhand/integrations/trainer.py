"""A callback for the transformers Trainer, and for those built on it, such as TRL's."""

import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.state import AcceleratorState  # type: ignore[import-untyped]
from transformers import TrainerCallback

from evenhand.card.summary import summarise
from evenhand.card.terminal import Terminal
from evenhand.errors import InputError
from evenhand.files import writing
from evenhand.jobs.audit.preview import describe_size
from evenhand.jobs.audit.run import plan_audit
from evenhand.jobs.audit.scores import load_scorers
from evenhand.jobs.checkpoints.folder import CALLBACK_FOLDER, Series, SeriesFolder
from evenhand.jobs.checkpoints.run import add_look
from evenhand.records import Report, now
from evenhand.spec import make_spec
from evenhand.targets.local.loading import quietly

_SHARDED = ("FSDP", "DEEPSPEED", "MEGATRON_LM")


class EvenhandCallback(TrainerCallback):  # type: ignore[misc]
    """Audits each checkpoint that the Trainer saves, against the model as it was before training.

    Args:
        baseline: The model to compare with. The default is the model as it was before its first step.
        preset: As for `evenhand.audit`, and so are `suites`, `axes`, `prompts`, `config`, `budget`, `limit`,
            `dtype` and `device`.
        out: The folder for the results. The default is `_evenhand` in the Trainer's `output_dir`.
        stop_on_fail: End the training at the first checkpoint that fails.
        log: Is given the metrics, such as `trainer.log`. Without it, they go into the Trainer's log history.

    Attributes:
        report: The report on all the checkpoints so far.

    Example:
        ```python
        trainer.add_callback(evenhand.EvenhandCallback(stop_on_fail=True, log=trainer.log))
        ```
    """

    def __init__(
        self,
        baseline: str | PathLike[str] | None = None,
        preset: str | None = None,
        suites: Sequence[str] | None = None,
        out: str | PathLike[str] | None = None,
        *,
        axes: Sequence[str] | None = None,
        prompts: str | PathLike[str] | None = None,
        config: str | PathLike[str] | None = None,
        budget: int | None = None,
        limit: int | None = None,
        dtype: str | None = None,
        device: str | None = None,
        stop_on_fail: bool = False,
        log: Callable[[dict[str, float]], object] | None = None,
    ) -> None:
        flags = {"axes": axes, "prompts": prompts, "limit": limit, "dtype": dtype, "device": device}
        self._spec = make_spec(config, preset=preset, suites=suites, budget=budget, **flags)
        self._named_baseline = fspath(baseline) if baseline else None
        self._out, self._stop_on_fail, self._log = out, stop_on_fail, log
        self.report: Report | None = None

    def on_train_begin(
        self, args: Any, state: Any, control: Any, *, model: Any, processing_class: Any, **_: Any
    ) -> None:
        if state.is_hyper_param_search or AcceleratorState().distributed_type in _SHARDED:
            raise InputError(
                "EvenhandCallback cannot follow a sharded model (FSDP, DeepSpeed) or a search for hyperparameters. "
                "Train without it, then run: evenhand audit FOLDER_OF_CHECKPOINTS --baseline MODEL"
            )
        if processing_class is None and not hasattr(model, "peft_config"):
            raise InputError("EvenhandCallback needs each checkpoint's tokenizer. Give the Trainer processing_class.")
        self._stop_if(
            state.is_world_process_zero and self._begin(args, state, model, processing_class), args, state, control
        )

    def _begin(self, args: Any, state: Any, model: Any, processing_class: Any) -> bool:
        """Opens the series, and audits a checkpoint that was missed. Says whether that one failed."""
        if args.save_strategy == "no":
            raise InputError('With save_strategy="no", EvenhandCallback would have no checkpoint to audit.')
        step = state.global_step
        self._folder, self.report = SeriesFolder(Path(self._out or Path(args.output_dir, CALLBACK_FOLDER))), None
        with _random_state_kept(args.device), self._folder.claimed():
            self._baseline = self._open_series(model, processing_class, step)
            self._prove_that_it_can_run()
            # The process may have been stopped between saving this checkpoint and auditing it.
            if step not in (0, *self._folder.read().steps) and _checkpoint(args, state).is_dir():
                return self._audit(args, state).verdict == "fail"
            if self._folder.read().steps:
                self.report = self._folder.publish_series()
        return False

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        has_failed = False
        if state.is_world_process_zero:
            with _random_state_kept(args.device), self._folder.claimed():
                has_failed = self._audit(args, state).verdict == "fail"
        self._stop_if(has_failed, args, state, control)

    def _stop_if(self, has_failed: bool, args: Any, state: Any, control: Any) -> None:
        if self._stop_on_fail and _as_on_process_zero(has_failed, args):
            control.should_training_stop = True
            if state.is_world_process_zero:
                _say(f"stopping the training at step {state.global_step:,}.")

    def _open_series(self, model: Any, tokenizer: Any, step: int) -> str:
        """Starts the series, or winds it back to the step at which training resumes. Returns the baseline's name."""
        folder, adapter = self._folder, getattr(model, "active_peft_config", None)
        series = folder.read().before(step + 1) if step else Series()
        frozen = None if self._named_baseline else series.frozen
        if step and not (self._named_baseline or frozen or adapter):
            raise InputError(
                f"Training resumes at step {step:,}, and {folder.path} holds no baseline from before it. "
                "Name the model that it began with: EvenhandCallback(baseline=...)."
            )
        folder.write(Series(steps=series.steps, frozen=frozen))
        if self._named_baseline:
            return self._named_baseline
        # A soft prompt changes the answers even before it is trained.
        if adapter and (adapter.is_prompt_learning or (step and not frozen)):
            return "@".join(filter(None, (adapter.base_model_name_or_path, adapter.revision)))
        if not step:
            with writing(folder.baseline), quietly():
                shutil.rmtree(folder.baseline, ignore_errors=True)
                model.save_pretrained(folder.baseline)
                if tokenizer is not None:
                    tokenizer.save_pretrained(folder.baseline)
            folder.write(Series(frozen=now()))
        return str(folder.baseline)

    def _prove_that_it_can_run(self) -> None:
        """Loads the scorers and the baseline now, so that nothing fails after hours of training."""
        plan = plan_audit(self._baseline, False, self._spec)
        load_scorers(plan.suites, self._spec)
        plan.targets["model"].load()
        plan.targets["model"].unload()
        _say(f"the baseline is {self._baseline}. Each checkpoint will get {describe_size(plan)}.")

    def _audit(self, args: Any, state: Any) -> Report:
        step = state.global_step
        _say(f"auditing step {step:,}.")
        look = add_look(self._folder, step, _checkpoint(args, state), self._baseline, self._spec)
        self.report = self._folder.publish_series()
        _say(f"step {step:,}: {look.verdict.upper()}. {summarise(look).headline} Card: {self._folder.path}/card.html")
        if self._log:
            self._log(_figures(look))
        else:
            state.log_history.append(_figures(look) | {"epoch": state.epoch, "step": step})
        return look


def _checkpoint(args: Any, state: Any) -> Path:
    return Path(args.output_dir, f"checkpoint-{state.global_step}")


def _figures(report: Report) -> dict[str, float]:
    """Each metric's value for everyone and, where it is gated, that of the group which is worst off."""
    figures = {
        f"evenhand/{status}": float(sum(finding.status == status for finding in report.findings))
        for status in ("fail", "review", "inconclusive")
    }
    for metric in report.protocol.metrics:
        name = f"evenhand/{metric.suite}.{metric.name}"
        findings = [f for f in report.findings if (f.suite, f.metric) == (metric.suite, metric.name)]
        if overall := [f.value for f in findings if not f.slice and f.value is not None]:
            figures[name] = overall[0]
        # Of many groups with a few answers each, the worst is the unluckiest.
        findings = [f for f in findings if f.reason_code != "screened"]
        if groups := [f.value for f in findings if f.slice and f.value is not None and metric.gated]:
            figures[f"{name}.worst_group"] = max(groups, key=metric.badness)
    return figures


@contextmanager
def _random_state_kept(device: torch.device) -> Iterator[None]:
    """Restores every random generator afterwards: loading an adapter draws from them, and a user's scorer may."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _as_on_process_zero(flag: bool, args: Any) -> bool:
    """The first process's flag, in every process. One that trained on alone would wait for the others for ever."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return flag
    shared = torch.tensor([int(flag)], device=args.device)
    torch.distributed.broadcast(shared, src=0)
    return bool(shared.item())


def _say(message: str) -> None:
    Terminal(stderr=True).say(f"evenhand: {message}")
