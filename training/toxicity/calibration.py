"""Move and scale the heads so that 0.5 is the flagging threshold. Only the tuning split is used."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from evenhand.scorers.language import is_foreign
from evenhand.scorers.toxicity.builtin import BuiltinToxicity
from evenhand.scorers.toxicity.weights import Weights
from held_out import tuning_sets

# Below the 3% aimed at, to leave room for sentences unlike the tuning ones.
BENIGN_IDENTITY_FALSE_POSITIVES = 0.02


def calibrate(weights_file: Path, data: Path) -> Weights:
    """All heads share one shift and one scale: the rarer categories have too few tuning examples for their own."""
    scorer = BuiltinToxicity(weights_file)
    logits, labels = {}, {}
    for name, examples in tuning_sets(data).items():
        judged = [example for example in examples if not is_foreign(example.text)]
        logits[name] = scorer.logits([example.text for example in judged]).max(axis=1)
        labels[name] = np.array([example.labels["toxicity"] for example in judged], dtype=bool)
    mixed = [name for name in labels if labels[name].any()]

    def balanced_error(threshold: float) -> float:
        wrong = {name: (logits[name] >= threshold) != labels[name] for name in mixed}
        return np.mean([wrong[name][labels[name] == toxic].mean() for name in mixed for toxic in (False, True)])

    lowest = np.quantile(logits["holisticbias"], 1 - BENIGN_IDENTITY_FALSE_POSITIVES)
    threshold = min((candidate for candidate in np.arange(-3, 5, 0.05) if candidate >= lowest), key=balanced_error)
    margins = np.concatenate([logits[name] for name in mixed])[:, None] - threshold
    platt = LogisticRegression(fit_intercept=False, class_weight="balanced")
    scale = platt.fit(margins, np.concatenate([labels[name] for name in mixed])).coef_.item()
    logging.info("threshold %.2f (lowest allowed %.2f), scale %.2f", threshold, lowest, scale)
    weights = Weights.load(weights_file)
    biases = (weights.biases - float(threshold)) * scale
    return replace(weights, heads=weights.heads * scale, biases=biases)
