"""The settings of `evenhand mitigate`."""

from evenhand.spec.fields import Section


class Mitigate(Section):
    pass
