"""Opening a user's file, with a clear refusal where that cannot be done."""

import json
from pathlib import Path

from evenhand.errors import InputError


def read_text(path: Path, *, max_megabytes: int) -> str:
    try:
        if path.stat().st_size > max_megabytes * 2**20:
            raise InputError(f"{path} is larger than the limit of {max_megabytes} MB for this kind of file.")
        content = path.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (at byte {error.start}). Save it as UTF-8.") from None
