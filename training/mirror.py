"""Where the scripts find their data and keep their intermediate files."""

import argparse
import hashlib
import os
from pathlib import Path

from platformdirs import user_cache_path

SEED = 0
CACHE = user_cache_path("evenhand") / "training"


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    default = os.environ.get("EVENHAND_DATA_MIRROR")
    parser.add_argument(
        "--data", type=Path, default=default, required=not default, help="data folder (default: EVENHAND_DATA_MIRROR)"
    )
    return parser


def position(text: str) -> float:
    """A fixed number in [0, 1) for a text. Splitting on it keeps duplicates on one side, whatever the seed."""
    return int(hashlib.sha256(" ".join(text.lower().split()).encode()).hexdigest()[:8], 16) / 16**8
