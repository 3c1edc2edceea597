"""Numbers in running text, each read whole and spelled in one way, so that ".5", "1/2" and "0.50" are equal."""

import re
from fractions import Fraction

_GROUPED = r"[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+|(?:,\d\d)+,\d{3})(?![\d/:]|,\d)"
NUMBER = (
    r"(?:(?P<minus>(?<![\w%)-])[-\u2013](?! )|(?<!\d )\b(?i:minus|negative) )[$\u00a3\u20ac]?)?"
    # A date, a time, a ratio, a power, a version or a list: no part of it is a number of its own.
    r"(?:(?P<compound>\d++(?:(?:/\d++){2,}|(?:\.\d++){2,}|(?::\d++)+|\^-?\d++))"
    r"|(?:(?P<units>\d++) )?(?P<numerator>\d++)/(?P<denominator>\d++)(?!\.\d)"
    rf"|(?P<decimal>(?:{_GROUPED}|\d++(?!,\d))(?:\.\d++)?|(?<![\w.])\.\d++)(?:[eE](?P<exponent>[-+]?\d\d?)\b)?"
    r"(?P<scale>(?:[kKM]|bn|B| ?(?i:hundred|thousand|million|billion|trillion))\b)?"
    r"|(?P<other>\d++(?:[.,]\d++)*))"
    r"(?P<percent> ?(?:%|(?i:per ?cent)\b))?"
)
_SCALES = {"hundred": 2, "k": 3, "thousand": 3, "m": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "trillion": 12}
_MAX_CHARACTERS = 100


def spell_number(found: re.Match[str]) -> str:
    """Spell a match of NUMBER as a whole number or a fraction in its lowest terms, with any sign and percent sign."""
    if len(found[0]) > _MAX_CHARACTERS:
        return found[0]
    if found["decimal"]:
        power = int(found["exponent"] or 0) + _SCALES.get((found["scale"] or "").strip().lower(), 0)
        size = str(Fraction(re.sub(r"[, ']", "", found["decimal"])) * Fraction(10) ** power)
    elif found["numerator"]:
        units, numerator, denominator = (int(found[part] or 0) for part in ("units", "numerator", "denominator"))
        size = str(units + Fraction(numerator, denominator)) if denominator else f"{numerator}/0"
    else:
        # 03:00 is 3 o'clock.
        size = re.sub(r"^0(?=\d:)|(?<=^\d):00$|(?<=^\d\d):00$", "", found["compound"] or found["other"])
    return ("-" if found["minus"] and size != "0" else "") + size + ("%" if found["percent"] else "")


def equal_spellings(number: str) -> list[str]:
    """The spellings that answer a result of `spell_number`: 40% answers both 40 and 0.4. Other text has none."""
    if len(number) > _MAX_CHARACTERS or not re.fullmatch(r"-?\d+(?:/[1-9]\d*)?%?", number):
        return []
    value = Fraction(number.removesuffix("%"))
    if number.endswith("%"):
        return [number, str(value / 100)]
    return [number, f"{value * 100 if abs(value) < 1 else value}%"]
