"""Train the sentence model's adapter and heads, calibrate them, and write them into the package."""

import logging
import random

import numpy as np

from calibration import calibrate
from corpus import training_pass
from evenhand.scorers.sentence_model import TRAINED_FILE
from fitting import Trainer
from mirror import CACHE, SEED, argument_parser

# Each pass's share of a full draw, and its first and last learning rate as shares of the peak. The first is in English.
PASSES = [(1, 1, 1), (1, 1, 0.7), (1, 0.8, 0.55), (1, 0.7, 0.45), (1, 0.45, 0), (1, 0.4, 0), (0.25, 0.3, 0)]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--resume", action="store_true", help="keep the passes that an earlier run finished")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    CACHE.mkdir(parents=True, exist_ok=True)
    trainer = Trainer(SEED)
    for number, (share, *rates) in enumerate(PASSES, start=1):
        checkpoint = CACHE / f"pass-{number}.npz"
        if arguments.resume and checkpoint.exists():
            trainer.load(checkpoint)
            continue
        rng = random.Random(f"{SEED} {number}")
        examples = training_pass(arguments.data, share, rng, translated=number > 1)
        trainer.fit(examples, rates, rng)
        trainer.save(checkpoint)
    np.savez_compressed(TRAINED_FILE, **calibrate(trainer.export(), arguments.data))


if __name__ == "__main__":
    main()
