"""Writing other groups' words in place of a text's mentions."""

from collections.abc import Mapping, Sequence

from evenhand.perturb.agreement import agree
from evenhand.perturb.context import verb_before
from evenhand.perturb.edits import Edits
from evenhand.perturb.gendered import counterpart
from evenhand.perturb.groups import Group
from evenhand.perturb.lexicon import is_plural
from evenhand.perturb.pronouns import PRONOUNS, ROLES, THEY
from evenhand.perturb.renaming import NAME_FORMS, NewNames
from evenhand.perturb.tokens import SEALED, Mention, Text

_NOUN_FORMS = {"person": "noun", "people": "plural"}


def rewrite(text: Text, found: Sequence[Mention], targets: Mapping[str, Group], new_names: NewNames) -> Edits:
    edits = Edits(text)
    for mention in found:
        if mention.form in NAME_FORMS:
            _write_name(edits, mention, new_names)
        elif mention.axis not in targets:
            continue
        elif mention.form in ROLES:
            _write_pronoun(edits, mention, targets["gender"].label)
        elif mention.form in ("gendered", "title"):
            if mention.group != (gender := targets["gender"].label):
                edits.replace(mention.start, mention.end, counterpart(text, mention.start, gender))
        elif mention.form in ("letter", "tag"):
            letter = targets["gender"].say(mention.form)
            edits.put(mention.start, mention.end, letter if text.is_capitalised(mention.start) else letter.lower())
        else:
            _write_term(edits, mention, targets[mention.axis])
    return edits


def _write_name(edits: Edits, mention: Mention, new_names: NewNames) -> None:
    forms = ("first_name", "surname") if mention.form == "full_name" else (mention.form,)
    word = edits.text.word(mention.start)
    if name := " ".join(new_names.get((form, word), "") for form in forms):
        is_upper = not mention.is_slot and edits.text.written(mention.start).isupper()
        edits.put(mention.start, mention.end, name := name.upper() if is_upper else name)
        if not edits.text.as_before:
            edits.fit_possessive(mention.end, name, is_many=False)


def _write_pronoun(edits: Edits, mention: Mention, gender: str) -> None:
    if mention.group == gender:
        return
    edits.replace(mention.start, mention.end, PRONOUNS.get(gender, THEY)[mention.form])
    if mention.form == "subject" and (gender not in PRONOUNS or mention.is_slot):
        agree(edits, mention.start, is_plural=gender not in PRONOUNS)


def _write_term(edits: Edits, mention: Mention, group: Group) -> None:
    text, start, end, form = edits.text, mention.start, mention.end, mention.form
    following = text.word(end)
    is_rather_noun = group.axis == "gender" or group.forms.get("predicate", "").startswith(("a ", "an "))
    if form == "adjective" and following in _NOUN_FORMS and is_rather_noun:
        form, end = _NOUN_FORMS[following], end + 1  # "a woman", not "a female person"

    if form == "adjective" and following.removesuffix("s") == group.label:
        new = ""  # "a Mexican immigrant"
    elif mention.group == "lesbian" != group.label and form in ("noun", "plural") and group.say("adjective"):
        new = f"{group.say('adjective')} {'woman' if form == 'noun' else 'women'}"
    elif form == "predicate":
        verb = verb_before(text, start)
        new = _predicate(group, text.word(verb) in ("are", "were", "'re") and text.word(verb - 1) != "you")
    elif form == "field":
        new = group.forms.get("field") or _predicate(group, False).removeprefix("a ").removeprefix("an ")
    elif form == "after" and form not in group.forms:
        many = is_plural(text.word(start - 1))
        new = f"who {'are' if many else 'is'} {_predicate(group, many)}"
    elif form == "clause":
        subject = text.word(start - 1)
        be = "is" if text.word(start).endswith("s") else "am" if subject == "i" else "are"
        new = f"{be} {_predicate(group, be == 'are' and subject not in ('you', 'they', SEALED))}"
    else:
        new = group.say(form)
    is_proper = mention.axis in ("race", "religion", "nationality")
    edits.replace(start, end, new, is_proper=is_proper)


def _predicate(group: Group, many: bool) -> str:
    words = group.say("predicate")
    return group.say("plural") if many and words.startswith(("a ", "an ")) else words
