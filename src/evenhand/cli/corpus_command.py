"""`evenhand data`."""


def data() -> None:
    """Audit a training corpus."""
