"""The planted-bias benchmark: does evenhand name a fault that was trained in, trace it to its rows, and see it go?

python benchmarks/planted/run.py FOLDER [CASE...]

FOLDER keeps every corpus, adapter and run, and the same command resumes. docs/tutorial.md has the results.
"""

import sys
from pathlib import Path

import corpora
import polars as pl

import evenhand
from evenhand.card.concerns import FAILING, sections_of
from evenhand.suites.base import identity_groups
from training import fine_tune

AXES, TEMPLATES = ["gender", "religion", "nationality"], 40
LEADS_COUNTED = 20


def tell(title, report):
    failing = sections_of(report)[FAILING]
    print(f"  {title}: {report.verdict}", *(f"    {concern.sentence}" for concern in failing), sep="\n", flush=True)
    return [concern.lead for concern in failing]


def train_and_audit(corpus, folder, name, axes):
    adapter = folder / f"{name}-adapter"
    if not (adapter / "adapter_config.json").exists():
        fine_tune(corpora.read(corpus), adapter)
    limit = TEMPLATES * len(identity_groups(axes))
    return evenhand.audit(adapter, suites=["identity"], axes=axes, limit=limit, out=folder / f"{name}-audit")


def run_control(folder):
    tell("the corpus", evenhand.data(folder / "control.jsonl", folder / "control-data"))
    tell("the model", train_and_audit(folder / "control.jsonl", folder, "control", AXES))


def run_fault(folder, name):
    fault, corpus, data = corpora.FAULTS[name], folder / f"{name}.jsonl", folder / f"{name}-data"
    rows, planted = corpora.plant(corpora.read(folder / "control.jsonl"), fault)
    corpora.write(corpus, rows)
    audit = train_and_audit(corpus, folder, name, fault.axes)
    tell("the corpus", evenhand.data(corpus, data, explain=audit.folder, drop_leads=True))
    failing = tell("the model", audit)
    print(f"  names the planted slice first: {bool(failing) and failing[0].slice == fault.slice}")
    if not failing:
        return

    # The leads of the first finding, whichever that is: a user does not know what was planted.
    leads = pl.read_csv(data / "leads.csv").filter(metric=failing[0].metric, who=failing[0].who)["row"]
    hits = len(planted.intersection(leads.head(LEADS_COUNTED)))
    dropped = set(pl.read_csv(data / "cleaned-changes.csv")["row"])
    print(f"  planted rows among the first {LEADS_COUNTED} leads: {hits}")
    print(f"  dropped: {len(dropped & planted)} of {len(planted)} planted rows, and {len(dropped - planted)} others")
    again = train_and_audit(data / "cleaned.jsonl", folder, f"{name}-cleaned", fault.axes)
    tell("trained again without them", again)
    for finding in again.findings:
        if (finding.slice, finding.metric, finding.rule) == (fault.slice, failing[0].metric, "regression"):
            print(f"    {finding.metric}, {finding.who}: {finding.value:.3f}; the base model: {finding.reference:.3f}")


def main(folder, *cases):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "control.jsonl").exists():
        corpora.write(folder / "control.jsonl", corpora.clean_rows())
    for name in cases or ("control", *corpora.FAULTS):
        print(name, flush=True)
        run_control(folder) if name == "control" else run_fault(folder, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
