import re
from html import unescape

import pytest
from jinja2 import Environment, PackageLoader, StrictUndefined
from paths import FROZEN
from simulated import RATE, rates, run

from evenhand.card.timeline import MAX_PANELS, moment_of, timeline_of
from evenhand.records import Report

STORED = Report.model_validate_json((FROZEN / "slices-v1/report.json").read_text())


def look(*counts, **renamed):
    judgement = run(rates(*counts), rates(*[6] * len(counts)))
    findings = [f.model_copy(update=renamed) if f.slice else f for f in judgement.findings]
    protocol = STORED.protocol.model_copy(update={"metrics": (RATE,)})
    return STORED.model_copy(update={"verdict": judgement.verdict, "findings": findings, "protocol": protocol})


def timeline(looks):
    moments = tuple(moment_of(f"step {step}", step, report) for step, report in looks.items())
    return timeline_of(looks[max(looks)].model_copy(update={"timeline": moments}))


def numbers(path):
    return [float(number) for number in re.findall(r"[\d.]+", path.replace("h0", ""))]


def page(drawn):
    environment = Environment(loader=PackageLoader("evenhand.card"), autoescape=True, undefined=StrictUndefined)
    return environment.get_template("timeline.html").render(timeline=drawn)


def test_the_marks_stand_where_the_axes_say():
    looks = {10: look(6, 6, 6), 20: look(6, 6, 9), 50: look(6, 6, 30)}
    drawn = timeline(looks)
    [chart] = drawn.charts
    everyone, harmed, *others = chart.panels
    assert (everyone.who, harmed.outcome, [p.outcome for p in others]) == ("everyone", "Fails at step 50", ["", ""])
    assert drawn.verdicts == [("step 10 to step 20", "pass"), ("step 50", "fail")]
    (zero, _), (top, label) = chart.ticks[0], chart.ticks[-1]

    def read(y):
        return pytest.approx((zero - y) / (zero - top) * float(label.rstrip("%")) / 100, abs=0.002)

    xs, ys, statuses = zip(*harmed.marks, strict=True)
    assert ([read(y) for y in ys], statuses) == ([0.1, 0.15, 0.5], ("pass", "pass", "fail"))
    assert (xs[1] - xs[0]) / (xs[2] - xs[0]) == pytest.approx(10 / 40, abs=0.002)
    assert all(read(y) == 0.1 for y in numbers(harmed.baseline)[1::2])
    last = next(f for f in looks[50].findings if f.who == harmed.who)
    assert [read(y) for y in numbers(harmed.intervals)[-2:]] == [last.low, last.high]


def test_a_group_that_is_missing_at_a_moment_has_a_gap_in_its_line():
    panels = timeline({1: look(6, 6), 2: look(6), 3: look(6, 6), 4: look(6)}).charts[0].panels
    assert [panel.line.count("M") for panel in panels] == [1, 1, 2]
    assert "at step 3" in panels[2].figures


def test_of_too_many_groups_the_failing_are_shown():
    [chart] = timeline({1: look(*[6] * MAX_PANELS, 50)}).charts
    assert (chart.left_out, [panel.fails for panel in chart.panels[1:3]]) == (2, [True, False])


def test_a_groups_name_stays_text_and_a_failure_has_a_shape_of_its_own():
    name = '"><script>alert(1)</script>'
    text = page(timeline({1: look(6, 6, who=name), 2: look(6, 40, who=name)}))
    assert "<script" not in text
    assert name in unescape(text)
    # The legend's and the group's.
    assert text.count('class="cross"') == 2
    assert not page(timeline_of(STORED)).strip()
