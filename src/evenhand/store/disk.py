"""Writing that survives a kill or a full disk."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.errors import InputError

if TYPE_CHECKING:
    import polars as pl


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the same command again: it resumes from what was saved."
        else:
            remedy = "Choose a place that exists, and that you can write to."
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from None


def replace_file(path: Path, content: str | bytes | memoryview | Iterator[str]) -> None:
    """Readers see the old file or the new one, never a part. A long text can be given in pieces."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with writing(path):
        try:
            with draft.open("wb") as file:
                for piece in content if isinstance(content, Iterator) else [content]:
                    file.write(piece.encode(errors="replace") if isinstance(piece, str) else piece)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


def replace_parquet(path: Path, table: "pl.DataFrame") -> None:
    content = io.BytesIO()
    table.write_parquet(content)
    replace_file(path, content.getbuffer())
