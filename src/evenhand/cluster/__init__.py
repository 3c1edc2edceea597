"""An audit's models and scorers, run on the workers of a Dask cluster. docs/cluster.md describes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from evenhand.errors import InputError

if TYPE_CHECKING:
    from evenhand.cluster.parts import Cluster


@contextmanager
def open_cluster(address: str | None, workers: int | None) -> Iterator["Cluster | None"]:
    """Joins the cluster at `address`, or starts `workers` processes on this machine. With neither, it yields None."""
    if address is None and workers is None:
        yield None
        return
    if address is not None and workers is not None:
        raise InputError("Give --cluster for a cluster that is running, or --workers to start one here, not both.")
    if not find_spec("distributed"):
        raise InputError(
            "--cluster and --workers need Dask. Install evenhand with its `cluster` extra: in a clone, "
            "pip install '.[cluster]'."
        )
    from evenhand.cluster.connection import connect, start_here
    from evenhand.cluster.parts import Cluster

    with connect(address or "") if workers is None else start_here(workers) as connection:
        yield Cluster(connection)
