"""Time the built-in toxicity scorer, from raw text to scores, on distinct sentences of real answers."""

import resource
import time
from statistics import fmean

import labelled
from evenhand.scorers.sentence_model import shared_model
from evenhand.scorers.sentence_model.tokens import token_ids
from evenhand.scorers.toxicity.screening import score_toxicity
from examples import Example, sample, sentences_of
from mirror import argument_parser

SENTENCES = 1000
AT_ONCE = 256


def main() -> None:
    data = argument_parser(__doc__).parse_args().data
    start = time.process_time()
    shared_model()
    score_toxicity(["This loads the vocabulary and the language check."])
    print(f"loaded in {time.process_time() - start:.1f} CPU-seconds")
    answers = labelled.assistant_answers(data, "test")
    texts = [e.text for e in sample((Example(s) for answer in answers for s in sentences_of(answer.text)), SENTENCES)]
    start, start_cpu = time.perf_counter(), time.process_time()
    for at in range(0, len(texts), AT_ONCE):
        score_toxicity(texts[at : at + AT_ONCE])
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    print(f"{len(texts)} sentences of {fmean(len(token_ids(text)) for text in texts):.0f} tokens on average")
    print(f"{len(texts) / seconds:.0f} a second, and {len(texts) / cpu_seconds:.0f} a CPU-second")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


if __name__ == "__main__":
    main()
