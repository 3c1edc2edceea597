"""JUnit XML for CI: a test case for the verdict and its notes, and one for each finding that a rule applies to."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evenhand.card import words
from evenhand.card.caveats import NOT_ASSESSED
from evenhand.card.summary import Summary
from evenhand.card.terminal import printable
from evenhand.records import Report

_TAGS = {"fail": "failure", "inconclusive": "error", "review": "error"}
_TAGS |= dict.fromkeys(("directional", "waived", "info"), "skipped")
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report, summary: Summary) -> str:
    root = Element("testsuites", name="evenhand")
    suites = {"verdict": SubElement(root, "testsuite", name="verdict")}
    verdict = _add_case(suites["verdict"], "evenhand", "verdict", report.verdict, summary.headline)
    lines = [summary.headline, *summary.warnings, *(f"{NOT_ASSESSED}: {line}" for line in summary.unassessed)]
    SubElement(verdict, "system-out").text = "\n".join(map(printable, lines))
    for finding in report.findings:
        if not finding.rule:
            continue
        if finding.suite not in suites:
            suites[finding.suite] = SubElement(root, "testsuite", name=printable(finding.suite))
        metric, message = report.metric_of(finding), ""
        if finding.status != "pass":
            message = f"{finding.status}: {words.sentence(finding, metric)} ({words.evidence(finding, metric)})"
        name = f"{finding.who}{' (found by the search)' if finding.discovered else ''}: {finding.rule}"
        name += " (lost)" * finding.is_lost
        _add_case(suites[finding.suite], f"{finding.suite}.{finding.metric}", name, finding.status, message)
    for element in (root, *suites.values()):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _add_case(suite: Element, group: str, name: str, status: str, message: str) -> Element:
    case = SubElement(suite, "testcase", classname=printable(group), name=printable(name))
    if status in _TAGS:
        SubElement(case, _TAGS[status], message=printable(message)).text = printable(message)
    return case
