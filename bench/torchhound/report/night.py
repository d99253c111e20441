"""The report of a night."""

from rich.console import Group, RenderableType

from torchhound.judge.self_check import SelfCheck
from torchhound.nights.conclude import Night
from torchhound.report.phrases import build_label, counted, headline
from torchhound.report.text import plain
from torchhound.report.verdicts import verdicts_text

_AGAINST = {
    "night": "its control",
    "follow_up": "the last good build",
    "anchor": "the anchor",
    "drift": "the build before a suspected step",
}


def night_text(night: Night, record: SelfCheck) -> RenderableType:
    """`record` is the target's self-checks over the recent nights."""
    parts: list[RenderableType] = []
    for comparison in night.plan.comparisons:
        job = comparison.shards[0]
        verdicts = [
            row.verdict for row in night.rows if (row.role, row.control) == (job.role, comparison.control)
        ]
        if job.role == "self_check" and not night.is_sound:
            parts += [plain("The self-check failed: this machine told a build from itself.", "bold")]
            parts += [verdicts_text(verdicts)]
        elif job.role != "self_check" and verdicts:
            builds = f"{build_label(job.treatment)} against {_AGAINST[job.role]}, {build_label(job.control)}"
            parts += [plain(headline(verdicts), "bold"), plain(builds, "dim"), verdicts_text(verdicts)]
    if record.tests:
        sees = f"; a change of {record.detectable:.1%} shows on a usual case" if record.detectable else ""
        alarms = f"{counted(record.false_alarms, 'false alarm')} in {counted(record.tests, 'test')}"
        parts.append(plain(f"Self-checks on {night.run.target}: {alarms}{sees}.", "dim"))
    return Group(*parts)
