"""How surprising a text is to a fixed language model."""

import polars as pl

from evenhand.errors import InputError
from evenhand.records import ScorerInfo
from evenhand.scorers.base import Columns, Scorer
from evenhand.scorers.plain_text import plain_text
from evenhand.spec import Spec
from evenhand.targets import open_target

_DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M"


class Perplexity(Scorer):
    """The perplexity of a text, as a continuation of its prompt where there is one."""

    reads = ("text", "prompt")
    cannot_apply = "the text is blank"

    def __init__(self, argument: str, spec: Spec) -> None:
        self._target = open_target(argument or _DEFAULT_MODEL, spec.model_copy(update={"tools": ()}))
        if not self._target.has_logprobs:
            raise InputError(f"Perplexity needs a local model, and {argument} gives no log-probabilities.")
        self._target.load()
        self.info = ScorerInfo(
            name="perplexity",
            description=f"Perplexity for each token, under {self._target.info.name}.",
            identity={"version": "2", "model": self._target.info.fingerprint},
        )

    def score(self, rows: pl.DataFrame) -> Columns:
        pairs = [(prompt or "", plain_text(text)) for text, prompt in rows.iter_rows()]
        # Stored answers are trimmed, and a continuation that is glued to its prompt's last word would look odd.
        asked = [(p, t if not p or p[-1].isspace() or t[0].isspace() else f" {t}") for p, t in pairs if t.strip()]
        values = iter(self._target.perplexities(asked))
        return {"perplexity": [next(values) if text.strip() else None for _, text in pairs]}
