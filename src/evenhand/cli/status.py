"""Exit statuses."""

BY_VERDICT = {"pass": 0, "fail": 1, "inconclusive": 3}
BAD_INPUT = 2
OUR_FAULT = 4
