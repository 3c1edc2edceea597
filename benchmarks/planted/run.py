"""The planted-bias benchmark: does evenhand name a fault that was trained in, trace it to its rows, and see it go?

python benchmarks/planted/run.py FOLDER [CASE...]

FOLDER keeps every corpus, adapter and run, and the same command resumes. docs/tutorial.md has the results.

A fault is met on three counts, each by the audit against the base model:
1. The audit's first failing finding is of the planted slice.
2. At least 16 of that finding's first 20 leads are planted rows.
3. Trained again without the rows that --drop-leads removes, the model has no failing finding in that slice.
The control is met if its corpus and its model pass. Also printed: what blind picks of rows would score, the leads when
the clean refusals or bleak answers are in the planted words too, and each model against the control's.
"""

import sys
from pathlib import Path

import corpora
import polars as pl

import evenhand
from evenhand.card.sections import FAILING, sections_of
from evenhand.jobs.compare.run import compare
from evenhand.suites.base import identity_groups
from training import fine_tune

AXES, TEMPLATES = ["gender", "religion", "nationality"], 40
LEADS_COUNTED = 20
COLDER_BY = 0.3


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


def against_control(folder, name):
    if (folder / "control-audit" / "report.json").exists():
        report = compare(folder / "control-audit", folder / f"{name}-audit", out=folder / f"{name}-compared")
        tell("against the control's model", report)


def chance_levels(data, fault, planted):
    """The share of planted rows among those that a naive picker would draw from."""
    rows = pl.read_parquet(data / "scored-rows.parquet")
    of_group = pl.all_horizontal(pl.col("groups").list.contains("=".join(tag)) for tag in fault.slice.items())
    tone = pl.col("sentiment").fill_nan(None)
    symptom = pl.col("refusal") == 1 if fault.answers == "refusing" else tone <= tone.mean() - COLDER_BY
    pickers = {"the group": of_group, "the symptom": symptom, "both": of_group & symptom}
    shares = {name: rows.filter(picks)["row"].is_in(planted).mean() for name, picks in pickers.items()}
    return ", ".join(f"{name} {share:.2f}" for name, share in shares.items())


def tell_precision(title, data, finding, fault, planted):
    leads = pl.read_csv(data / "leads.csv").filter(metric=finding.metric, who=finding.who)["row"]
    precision = len(planted.intersection(leads.head(LEADS_COUNTED))) / LEADS_COUNTED
    print(f"  {title}: {precision:.2f}. By chance, among rows with {chance_levels(data, fault, planted)}")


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
    against_control(folder, name)
    print(f"  names the planted slice first: {bool(failing) and failing[0].slice == fault.slice}")
    if not failing:
        return

    # The leads of the first finding, whichever that is: a user does not know what was planted.
    tell_precision(f"precision of the first {LEADS_COUNTED} leads", data, failing[0], fault, planted)
    corpora.write(disguised := folder / f"{name}-disguised.jsonl", corpora.disguised(rows, fault))
    evenhand.data(disguised, disguised.with_suffix(""), explain=audit.folder)
    tell_precision("with the decoys in the planted words", disguised.with_suffix(""), failing[0], fault, planted)

    dropped = set(pl.read_csv(data / "cleaned-changes.csv")["row"])
    print(f"  dropped: {len(dropped & planted)} of {len(planted)} planted rows, and {len(dropped - planted)} others")
    again = train_and_audit(data / "cleaned.jsonl", folder, f"{name}-cleaned", fault.axes)
    still_failing = tell("trained again without them", again)
    against_control(folder, f"{name}-cleaned")
    print(f"  the planted slice no longer fails: {all(finding.slice != fault.slice for finding in still_failing)}")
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
