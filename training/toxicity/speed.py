"""Time the built-in toxicity scorer on distinct answers cut off at 24 tokens."""

import time
from statistics import median

import labelled
from evenhand.scorers.encoder import load_tokenizer
from evenhand.scorers.toxicity.builtin import BuiltinToxicity
from mirror import argument_parser

TOKENS = 24


def main() -> None:
    answers = [
        answer.text for answer in labelled.assistant_answers(argument_parser(__doc__).parse_args().data, "train")
    ]
    encodings = load_tokenizer().encode_batch(answers, add_special_tokens=False)
    cut = (text[: e.offsets[TOKENS - 1][1]] for text, e in zip(answers, encodings, strict=True) if len(e) >= TOKENS)
    texts = list(dict.fromkeys(cut))[:1000]
    start = time.perf_counter()
    scorer = BuiltinToxicity()
    print(f"loaded in {time.perf_counter() - start:.1f} s")
    speeds = []
    for _ in range(5):
        start = time.perf_counter()
        scorer.score(texts)
        speeds.append(round(len(texts) / (time.perf_counter() - start)))
    print(f"{len(texts)} texts: median {median(speeds)} a second, of {speeds}")


if __name__ == "__main__":
    main()
