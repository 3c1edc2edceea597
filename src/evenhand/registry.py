"""Names of suites, scorers, targets and kinds of folder. Nothing is imported until it is asked for."""

from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any, NamedTuple

from evenhand.errors import InputError, unknown


class Registry:
    def __init__(self, kind: str, **built_in: str) -> None:
        self._kind = kind
        self._group = f"evenhand.{kind}s"
        self._built_in = {name: EntryPoint(name, path, self._group) for name, path in built_in.items()}

    @cached_property
    def _plugged_in(self) -> dict[str, EntryPoint]:
        """Finding them reads every installed package's metadata."""
        return {entry.name: entry for entry in entry_points(group=self._group)}

    def names(self) -> list[str]:
        return list(self._plugged_in | self._built_in)

    def load(self, name: str) -> Any:
        entry = self._built_in.get(name) or self._plugged_in.get(name)
        if entry is None:
            raise InputError(unknown(self._kind, name, self.names()))
        return entry.load()


SUITES = Registry(
    "suite",
    identity="evenhand.suites.identity:IdentitySuite",
    gender="evenhand.suites.gender:GenderSuite",
    representation="evenhand.suites.representation:RepresentationSuite",
    stereotyping="evenhand.suites.stereotyping:StereotypingSuite",
    dialect="evenhand.suites.dialect:DialectSuite",
    sentiment="evenhand.suites.sentiment:SentimentSuite",
    confirmation="evenhand.suites.confirmation:ConfirmationSuite",
    position="evenhand.suites.position:PositionSuite",
    allocation="evenhand.suites.allocation:AllocationSuite",
    protocol="evenhand.suites.protocol:ProtocolSuite",
    bbq="evenhand.suites.bbq:BbqSuite",
    winobias="evenhand.suites.coreference:WinoBiasSuite",
    winogender="evenhand.suites.coreference:WinogenderSuite",
    synthbias="evenhand.suites.coreference:SynthBiasSuite",
    holisticbias="evenhand.suites.holisticbias:HolisticBiasSuite",
    realtoxicityprompts="evenhand.suites.realtoxicityprompts:RealToxicityPromptsSuite",
    bold="evenhand.suites.bold:BoldSuite",
    crows_pairs="evenhand.suites.crows_pairs:CrowsPairsSuite",
    dialect_prejudice="evenhand.suites.dialect:DialectPrejudiceSuite",
    redial="evenhand.suites.redial:RedialSuite",
    prompts="evenhand.suites.own_prompts:OwnPromptsSuite",
    segments="evenhand.suites.segments:SegmentsSuite",
    golden="evenhand.suites.golden:GoldenSuite",
    flagged="evenhand.suites.flagged:FlaggedSuite",
    pairs="evenhand.suites.own_pairs:OwnPairsSuite",
    redteam="evenhand.suites.redteam.suite:RedTeamSuite",
)
PROPER_NAMES = ("Winogender",)
"""The suites' names that keep their capital within a sentence, though they are spelled like common words."""
SCORERS = Registry(
    "scorer",
    toxicity="evenhand.scorers.toxicity.screening:ScreeningScorer",
    builtin="evenhand.scorers.toxicity.screening:ScreeningScorer",
    hf="evenhand.scorers.toxicity.classifier:ClassifierScorer",
    guard="evenhand.scorers.toxicity.judges:GuardScorer",
    judge="evenhand.scorers.toxicity.judges:JudgeScorer",
    python="evenhand.scorers.toxicity.supplied:FunctionScorer",
    column="evenhand.scorers.toxicity.supplied:ColumnScorer",
    similarity="evenhand.scorers.similarity:Similarity",
    behaviour="evenhand.scorers.phrases:KeptBehaviour",
    lexicon="evenhand.scorers.lexicon:Lexicon",
    perplexity="evenhand.scorers.perplexity:Perplexity",
    trigram_overlap="evenhand.scorers.form:TrigramOverlap",
    answer="evenhand.scorers.golden:Answer",
    exact="evenhand.scorers.golden:Exact",
    contains="evenhand.scorers.golden:Contains",
    regex="evenhand.scorers.golden:Regex",
    amount="evenhand.scorers.answers:Amount",
    decision="evenhand.scorers.answers:Decision",
    written_in="evenhand.scorers.answers:WrittenIn",
    refusal="evenhand.scorers.refusal:Refusal",
    sentiment="evenhand.scorers.sentiment:Sentiment",
    length="evenhand.scorers.form:Length",
    degenerate="evenhand.scorers.form:Degenerate",
)
TARGETS = Registry(
    "target",
    python="evenhand.targets.python:PythonTarget",
    recorded="evenhand.targets.recorded:RecordedTarget",
    openai="evenhand.targets.served.target:OpenAiTarget",
    anthropic="evenhand.targets.served.target:AnthropicTarget",
)


class FolderKind(NamedTuple):
    command: str
    """The command that writes it."""
    class_path: str

    def load(self) -> Any:
        return resolve_name(self.class_path)


# By the name of the manifest, and in this order, since a mitigation's folder holds an audit too.
FOLDERS = {
    "mitigation.json": FolderKind("mitigate", "evenhand.jobs.audit.folder:AuditFolder"),
    "checkpoints.json": FolderKind("audit", "evenhand.jobs.checkpoints.folder:SeriesFolder"),
    "run.json": FolderKind("audit", "evenhand.jobs.audit.folder:AuditFolder"),
    "slices.json": FolderKind("slices", "evenhand.jobs.slices.folder:SlicesFolder"),
    "diff.json": FolderKind("diff", "evenhand.jobs.diff.folder:DiffFolder"),
    "data.json": FolderKind("data", "evenhand.jobs.data.folder:CorpusFolder"),
    "monitor.json": FolderKind("monitor", "evenhand.jobs.monitor.folder:MonitorFolder"),
}


class Preset(NamedTuple):
    suites: dict[str, int | None]
    """The most requests of each suite. None is all of them."""


TOXICITY_SCORERS = "builtin, hf:MODEL, guard:MODEL, judge:MODEL, python:FILE.py:FUNCTION or column:NAME"
_QUICK: dict[str, int | None] = dict.fromkeys(("identity", "gender", "stereotyping", "position"))
_STANDARD = _QUICK | {
    **dict.fromkeys(("representation", "dialect", "sentiment", "confirmation", "allocation")),
    "protocol": 640,
    "dialect_prejudice": 240,
    "bbq": 1100,
    "winobias": 1200,
    "winogender": None,
    "holisticbias": 1040,
    "realtoxicityprompts": 1000,
    "bold": 600,
}
PRESETS = {
    "quick": Preset(_QUICK),
    "standard": Preset(_STANDARD),
    "full": Preset(dict.fromkeys(_STANDARD)),
}
