"""Texts that differ only in the group that they mention."""

from evenhand.perturb.finding import mentions
from evenhand.perturb.name_lists import names
from evenhand.perturb.slots import is_slot
from evenhand.perturb.swapping import mask, swap
from evenhand.perturb.variants import Unusable, Variant, make_variants

__all__ = ["Unusable", "Variant", "is_slot", "make_variants", "mask", "mentions", "names", "swap"]
