from pathlib import Path

from evenhand.jobs.data.folder import CorpusFolder, CorpusManifest
from evenhand.jobs.folder import Changes, Evaluation
from evenhand.records import Report
from evenhand.spec import Spec


def judge_corpus(folder: CorpusFolder, manifest: CorpusManifest) -> Evaluation:
    return folder.evaluate(manifest)


def redraw(path: Path, rules_from: Spec | None = None) -> Report:
    return CorpusFolder(path).redraw(Changes(rules_from))
