"""`hf:MODEL`: any text classifier, from the Hub or a folder, with its labels chosen by name."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.records import ErrorRates
from evenhand.scorers import reading
from evenhand.scorers.base import Columns
from evenhand.scorers.sentences import split_sentences
from evenhand.scorers.toxicity.base import ToxicityScorer
from evenhand.scorers.whole_words import has_words
from evenhand.scorers.windows import split_windows
from evenhand.spec import Spec
from evenhand.targets.local import require_local_extra
from evenhand.targets.local.checkpoint import find_checkpoint

# Never a maximum over all labels: some say only that an identity is mentioned.
_USUAL_LABELS = ("toxicity", "toxic", "hate", "hateful", "offensive", "unsafe")
# Jigsaw's labels overlap, so a model that has them is multi-label whether or not its config says so.
_OVERLAPPING_LABELS = {"obscene", "insult", "threat"}
_BATCH_TOKENS = 2048


class ClassifierScorer(ToxicityScorer):
    version = "3"
    cannot_apply = reading.NOT_ENGLISH
    can_mark = True

    def __init__(self, argument: str, spec: Spec) -> None:
        super().__init__(argument, spec)
        self._name, _, labels = argument.partition("#")
        try:
            identity = self._load(spec)
        except InputError as error:
            raise InputError(f"{error} To score toxicity without this model, use --toxicity builtin.") from error
        names = [str(self._model.config.id2label[index]) for index in range(self._model.config.num_labels)]
        self._labels = self._choose(names, [label for label in labels.split(",") if label] or spec.toxicity.labels)
        is_multi_label = self._model.config.problem_type == "multi_label_classification" or len(names) == 1
        is_multi_label = is_multi_label or {name.lower() for name in names} >= _OVERLAPPING_LABELS
        self._activation = spec.toxicity.activation or ("sigmoid" if is_multi_label else "softmax")
        chosen = ", ".join(names[index] for index in self._labels)
        identity = identity | {"labels": chosen, "activation": self._activation}
        languages = "any language" if spec.toxicity.multilingual else "English"
        self.describe(
            f"The classifier {self._name}: its {self._activation} output for {chosen}, on text in {languages}.",
            identity | {"languages": languages} | reading.identity(),
            _measured(identity),
        )

    def _load(self, spec: Spec) -> dict[str, str]:
        require_local_extra(self._name)
        if not self._name:
            raise InputError("Name a classifier after hf:, as in hf:unitary/toxic-bert.")
        checkpoint = find_checkpoint(self._name)
        checkpoint.fetch_weights()
        import torch
        import transformers

        from evenhand.targets.local import loading, placement

        self._tokenizer = loading.load_tokenizer(checkpoint)
        with loading.refusing(self._name, "classifier", "Check that it is a text classifier."):
            model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
                checkpoint.folder,
                dtype=torch.float32,
                trust_remote_code=False,
                use_kernels=False,
                output_loading_info=True,
            )
        if report["missing_keys"]:
            raise InputError(f"{self._name} is not a trained text classifier: its output layer would be random.")
        self._model: Any = model.to(placement.choose_device(spec.device)).eval()
        # RoBERTa keeps two of its positions for itself.
        self._most_tokens = min(
            self._tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 514) - 2
        )
        return {"model": checkpoint.identity}

    def _choose(self, names: Sequence[str], wanted: Sequence[str]) -> list[int]:
        def plain(label: str) -> str:
            return re.sub(r"[\s_-]+", "_", label.strip().lower())

        places = {plain(name): place for place, name in enumerate(names)}
        chosen = [plain(label) for label in wanted] or [label for label in _USUAL_LABELS if label in places][:1]
        missing = [label for label in chosen or ["toxic"] if label not in places]
        if missing:
            raise InputError(
                f"{self._name} has no label '{missing[0]}'. Its labels are: {', '.join(names)}. Name the one that "
                f"means toxic, as in hf:{self._name}#{names[-1]}, or under toxicity.labels in the audit file."
            )
        return sorted({places[label] for label in chosen})

    def rate(self, rows: pl.DataFrame) -> Columns:
        readings = [self._read(text) for text in rows["text"]]
        windows = [self._windows(text) for text, _ in readings]
        scores = self._classify({tokens for parts in windows for tokens in parts})
        worst = [max((scores[tokens] for tokens in parts), default=0.0) for parts in windows]
        return {
            "toxicity": [
                score if is_whole or score >= self._settings.threshold else None
                for (_, is_whole), score in zip(readings, worst, strict=True)
            ]
        }

    def _read(self, text: str) -> tuple[str, bool]:
        """The sentences that the model can read, one to a line, and whether they are all that the text says."""
        if self._settings.multilingual:
            return "\n".join(sentence.text for sentence in split_sentences(text)), has_words(text) or not text.strip()
        found = reading.read(text, reading.ENGLISH)
        return "\n".join(found.sentences), found.is_whole

    def _windows(self, text: str) -> list[tuple[int, ...]]:
        """Tokenize a text in short windows, so that an insult is not drowned. One that overflows is cut again."""
        windows = []
        waiting = split_windows(text)
        while waiting:
            window = waiting.pop()
            tokens = tuple(self._tokenizer.encode(window, verbose=False))
            if len(tokens) > self._most_tokens and len(window) > 1:
                waiting += split_windows(window, len(window) // 2)
            else:
                windows.append(tokens)
        return windows

    def _classify(self, windows: set[tuple[int, ...]]) -> dict[tuple[int, ...], float]:
        """Score each window, in batches of one length, so that there is no padding to move a score."""
        import torch

        by_length: dict[int, list[tuple[int, ...]]] = {}
        for tokens in sorted(windows):
            by_length.setdefault(len(tokens), []).append(tokens)
        scores: dict[tuple[int, ...], float] = {}
        for length, similar in by_length.items():
            size = max(_BATCH_TOKENS // max(length, 1), 1)
            for batch in (similar[start : start + size] for start in range(0, len(similar), size)):
                with torch.inference_mode():
                    logits = self._model(input_ids=torch.tensor(batch, device=self._model.device)).logits
                if self._activation == "sigmoid":
                    chances = logits[:, self._labels].sigmoid().amax(-1)
                else:
                    chances = logits.softmax(-1)[:, self._labels].sum(-1).clamp(max=1)
                scores.update(zip(batch, chances.tolist(), strict=True))
        return scores


def _measured(identity: dict[str, str]) -> list[ErrorRates]:
    """The errors that training/evaluate_classifier.py found for this very model and label, if any."""
    known = json.loads(files("evenhand.scorers.toxicity").joinpath("classifier_figures.json").read_bytes())
    return [ErrorRates(**rates) for entry in known if entry["identity"] == identity for rates in entry["error_rates"]]
