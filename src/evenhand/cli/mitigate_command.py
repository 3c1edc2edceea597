"""`evenhand mitigate`."""


def mitigate() -> None:
    """Fix a harm, and measure the fix."""
