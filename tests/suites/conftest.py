import os

import pytest
from paths import DATA_MIRROR

from evenhand.registry import SUITES

LARGE = ("bbq", "bold", "holisticbias", "synthbias", "winobias")


@pytest.fixture(scope="module", autouse=True)
def large_suites_made_once():
    """A test makes a suite's items to record answers, and its audit makes them again. The last set is kept for that."""
    last = {}

    def remembering(make):
        def items(suite, spec, axes):
            if os.environ["EVENHAND_DATA_MIRROR"] != str(DATA_MIRROR):
                return make(suite, spec, axes)
            key = (suite.name, *axes, spec.model_dump_json(exclude={"limit", "axes"}))
            if key not in last:
                last.clear()
                last[key] = make(suite, spec, axes), list(suite.left_out)
            made, suite.left_out = map(list, last[key])
            return made

        return items

    with pytest.MonkeyPatch.context() as patch:
        for suite in map(SUITES.load, LARGE):
            patch.setattr(suite, "items", remembering(suite.items))
        yield
