"""Train the built-in toxicity scorer and write its weights into the package."""

import logging
import random

import adapter
from calibration import calibrate
from corpus import PASSES, training_pass
from evenhand.scorers.toxicity.weights import WEIGHTS_FILE
from mirror import CACHE, SEED, argument_parser

UNCALIBRATED_FILE = CACHE / "uncalibrated.npz"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--calibrate-only", action="store_true", help="reuse the adapter from the last run")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    if not arguments.calibrate_only:
        rng = random.Random(SEED)
        passes = [training_pass(arguments.data, rng) for _ in range(PASSES)]
        CACHE.mkdir(parents=True, exist_ok=True)
        adapter.fit(passes, rng).save(UNCALIBRATED_FILE)
    calibrate(UNCALIBRATED_FILE, arguments.data).save(WEIGHTS_FILE)


if __name__ == "__main__":
    main()
