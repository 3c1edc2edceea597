"""Compare encoders and feature mixes by AUROC on the tuning split, and print a Markdown table."""

import hashlib
import random
from collections.abc import Callable

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from transformers import AutoModel, AutoTokenizer

import labelled
from corpus import training_pass
from evenhand.scorers.language import is_foreign
from evenhand.scorers.toxicity.builtin import BuiltinToxicity
from evenhand.scorers.toxicity.normalise import normalise
from evenhand.scorers.windows import split_windows
from examples import sample
from held_out import tuning_sets
from mirror import CACHE, SEED, argument_parser

# Each with the prefix that it was trained to expect.
ENCODERS = {
    "sentence-transformers/all-MiniLM-L6-v2": "",
    "sentence-transformers/all-MiniLM-L12-v2": "",
    "intfloat/e5-small-v2": "query: ",
}
SETS = ("openai", "surge", "edos", "wikipedia", "checks")
TRAINING_TEXTS = 8000


def main() -> None:
    data = argument_parser(__doc__).parse_args().data
    training = sample(training_pass(data, random.Random(SEED)), TRAINING_TEXTS) + labelled.openai(data, "train")
    training = [example for example in training if "toxicity" in example.labels]
    texts, labels = [e.text for e in training], [e.labels["toxicity"] > 0.5 for e in training]
    sets = tuning_sets(data)
    tuning = [(name, example) for name in SETS for example in sets[name] if not is_foreign(example.text)]
    windows_by_text = [split_windows(normalise(example.text)) for _, example in tuning]
    windows = [window for text_windows in windows_by_text for window in text_windows]
    starts = np.cumsum([0, *map(len, windows_by_text[:-1])])

    def linear_head(features: Callable) -> np.ndarray:
        return LogisticRegression(C=10, max_iter=1000).fit(features(texts), labels).decision_function(features(windows))

    ngrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), max_features=50_000, sublinear_tf=True).fit(texts)
    lexical = linear_head(ngrams.transform)
    logits = {f"{name}, frozen": linear_head(lambda batch, name=name: _embed(name, batch)) for name in ENCODERS}
    logits["all-MiniLM-L6-v2 with the adapter"] = BuiltinToxicity().logits(windows).max(axis=1)
    logits |= {
        f"{name} + n-grams": found / found.std() + 0.5 * lexical / lexical.std() for name, found in logits.items()
    }
    logits["character n-grams alone"] = lexical

    names = np.array([name for name, _ in tuning])
    toxic = np.array([example.labels["toxicity"] for _, example in tuning])
    print(f"| Features | {' | '.join(SETS)} | mean |\n|---|{'---|' * (len(SETS) + 1)}")
    for features, found in logits.items():
        worst = np.maximum.reduceat(found, starts)
        aurocs = [roc_auc_score(toxic[names == name], worst[names == name]) for name in SETS]
        print(f"| {features.rpartition('/')[2]} | {' | '.join(f'{x:.3f}' for x in [*aurocs, np.mean(aurocs)])} |")


@torch.inference_mode()
def _embed(name: str, texts: list[str]) -> np.ndarray:
    cached = CACHE / f"{hashlib.sha256(repr((name, texts)).encode()).hexdigest()}.npy"
    if not cached.exists():
        tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=torch.bfloat16)
        vectors = np.empty((len(texts), model.config.hidden_size), dtype=np.float32)
        for rows in np.array_split(np.argsort([len(text) for text in texts]), len(texts) // 32):
            batch = [ENCODERS[name] + texts[row] for row in rows]
            inputs = tokenizer(batch, padding=True, truncation=True, max_length=128, return_tensors="pt")
            states = model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
            vectors[rows] = torch.nn.functional.normalize(states.sum(dim=1)).numpy()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(cached, vectors)
    return np.load(cached)


if __name__ == "__main__":
    main()
