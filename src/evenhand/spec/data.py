"""The settings of `evenhand data`."""

from evenhand.spec.fields import Section


class Data(Section):
    pass
