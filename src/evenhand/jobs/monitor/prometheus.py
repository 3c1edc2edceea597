"""A monitor's figures in Prometheus's text format, as a file and from a small server."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from evenhand.errors import InputError
from evenhand.jobs.monitor.coverage import COVERAGE
from evenhand.jobs.monitor.state import State
from evenhand.records import Finding, Report
from evenhand.text import quoted

_LOOPBACK = "127.0.0.1"
_Labels = tuple[str, ...]
_BY_SLICE = ("metric", "segment")
_COUNTERS = {
    "records": ("records", "Records that have been counted."),
    "unreadable": ("unreadable_records", "Lines that are not JSON, or have no time."),
    "unsampled": ("unsampled_records", "Answers that the model scorer left out."),
    "alerts": ("alerts", "Alerts that have been raised."),
}


class _Collector(Collector):
    def __init__(self, families: Callable[[], Iterable[Metric]]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families()


def exposition(report: Report, state: State) -> bytes:
    """The content of metrics.prom."""
    summary, who = state.summary, state.segments.who
    families: list[Metric] = [
        CounterMetricFamily(f"evenhand_{name}", meaning, summary.counts[key])
        for key, (name, meaning) in _COUNTERS.items()
    ]

    def gauge(name: str, meaning: str, values: Mapping[_Labels, float | None], labels: _Labels = _BY_SLICE) -> None:
        family = GaugeMetricFamily(f"evenhand_{name}", meaning, labels=labels)
        for key, value in values.items():
            if value is not None:
                family.add_metric(key, value)
        families.append(family)

    figures: dict[_Labels, Finding] = {(f.metric, f.who): f for f in report.findings if f.rule is None}
    recent = report.timeline[-1].findings if report.timeline else ()
    failing = {(f.metric, f.who) for f in report.findings if f.status == "fail"}
    failing &= {(incident.metric, who(incident.slice)) for incident in summary.incidents if incident.ended is None}
    wide = [number for number, tags in enumerate(state.segments.tags) if len(tags) < 2]
    is_open = {key: key in failing for key in figures}
    is_open |= {(COVERAGE, who(number)): summary.blind.get(number, False) for number in sorted({*wide, *summary.blind})}
    gauge("last_record_timestamp_seconds", "The latest record's time.", {(): summary.last_time}, ())
    gauge("conversations", "Conversations that have a score.", {key: f.clusters for key, f in figures.items()})
    gauge("value", "The mean of all those conversations.", {key: f.value for key, f in figures.items()})
    gauge("recent_value", "The mean in the card's latest period.", {(f.metric, f.who): f.value for f in recent})
    gauge("alert_open", "1 from an alert until it has recovered.", is_open)
    is_silent: dict[_Labels, bool] = {(who(number),): number in summary.silent for number in wide}
    gauge("silent", "1 while a segment has stopped coming.", is_silent, ("segment",))
    return generate_latest(_Collector(lambda: families))


def address_of(given: str | int) -> tuple[str, int]:
    host, _, port = str(given).strip().rpartition(":")
    if not (port.isascii() and port.isdecimal() and 0 < int(port[:6]) < 2**16):
        raise InputError(f"--prometheus takes a port, such as 9464, or HOST:PORT. {quoted(str(given))} is neither.")
    return host.strip("[]") or _LOOPBACK, int(port)


@contextmanager
def serving(path: Path, host: str, port: int) -> Iterator[None]:
    """Serves the file, as it is at each request."""
    registry = CollectorRegistry()
    registry.register(
        _Collector(lambda: text_string_to_metric_families(path.read_text("utf-8") if path.exists() else ""))
    )
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}.") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
