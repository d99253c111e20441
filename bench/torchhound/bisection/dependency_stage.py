"""Finds whether a dependency causes the change, by swapping dependencies between the two builds."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from torchhound.base.ids import digest
from torchhound.bisection.candidates import FixedCandidates
from torchhound.bisection.checks import PairedCheck, both_confirm
from torchhound.bisection.findings import Finding, with_commits
from torchhound.bisection.investigation import Investigation
from torchhound.builds.layouts import ChangeKind
from torchhound.builds.pin_moves import Move, merge_moves
from torchhound.records.build import Build

log = logging.getLogger(__name__)


def search_dependencies(investigation: Investigation) -> None:
    if not (packages := investigation.good.packages_unlike(investigation.bad)):
        return
    log.info("Swapping the dependencies that differ: %s", ", ".join(packages), extra={"keep": True})
    if not _on_bad(investigation, packages).is_no_worse:
        for responsible in _responsible(investigation, packages):
            _confirm(investigation, responsible)


def _on_bad(investigation: Investigation, packages: Sequence[str]) -> PairedCheck:
    """Whether the old versions restore the bad build."""
    bad = investigation.reverted_bad
    return investigation.compare(bad.with_packages_of(investigation.good, packages), bad)


def _responsible(investigation: Investigation, packages: Sequence[str]) -> list[Sequence[str]]:
    """The smallest sets of packages that cause the change. Some packages run, or are slow, only together."""
    if len(packages) == 1:
        return [packages]
    halves = packages[: len(packages) // 2], packages[len(packages) // 2 :]
    checks = [(half, _on_bad(investigation, half)) for half in halves]
    found = [
        each for half, checked in checks if checked.is_worse for each in _responsible(investigation, half)
    ]
    if not found:  # a half that cannot run may still hold one package that can be swapped alone
        unknown = (package for half, checked in checks if checked.cannot_run for package in half)
        found = [[package] for package in unknown if _on_bad(investigation, [package]).is_worse]
    return found or [packages]


def _confirm(investigation: Investigation, packages: Sequence[str]) -> None:
    good, bad = investigation.good, investigation.bad
    revert = partial(Build.with_packages_of, source=good, packages=packages)
    backward = investigation.confirm(revert(investigation.reverted_bad), investigation.reverted_bad)
    if backward.is_no_worse:
        return
    forward = investigation.confirm(good, good.with_packages_of(bad, packages))
    if forward.cannot_run and len(packages) < len(everything := good.packages_unlike(bad)):
        others = [package for package in everything if package not in packages]
        forward = investigation.confirm(
            good.with_packages_of(bad, others), good.with_packages_of(bad, everything)
        )
    if not (forward.is_worse or backward.is_worse):
        return
    labels = good.labels, bad.labels
    dependency = ", ".join(
        f"{name} {' → '.join(each.get(name, 'absent') for each in labels)}" for name in packages
    )
    reason, moves = f"the change comes with {dependency}", _moves(investigation, packages)
    if not both_confirm(forward, backward):
        investigation.fallbacks.append(investigation.environment(reason))
        is_most = investigation.is_most_of_change(max(forward.harm, backward.harm))
        investigation.is_outside_native_code |= is_most and not moves
        investigation.suspects |= dict.fromkeys(move.commit for move in moves)
        return
    confirmed = partial(replace, other_arms=backward.arms, dependency=dependency, revert=revert)
    swap = investigation.finding(forward)
    if not moves:
        investigation.findings.append(
            confirmed(swap, outcome="environment", reason=reason, wheels=(good, bad))
        )
        return
    for found in _narrowed(investigation, swap, packages, moves):
        if _is_whole_commit_worse(investigation, found, moves, backward.arms[0]):
            finding = with_commits(replace(found, before=investigation.parent(found.commits[0])))
            investigation.findings.append(confirmed(finding, reproduction=(good, bad, None)))


def _is_whole_commit_worse(
    investigation: Investigation, found: Finding, moves: Sequence[Move], restored: Build
) -> bool:
    """Whether the commit is to blame as a whole. It may have moved work from the package to the dependency.

    If only a compilation can tell, the commit becomes a suspect.
    """
    if len(found.commits) > 1:
        return True
    (commit,), wheel, (control, treatment) = found.commits, investigation.wheels()[0], found.arms
    parent, pins = investigation.parent(commit), [path for move in moves for path in move.paths]
    is_confirmed = wheel.layout.kind(parent, commit, ignoring=pins) < ChangeKind.NATIVE
    if wheel.members_changed(parent, commit):
        complete = wheel.changed(treatment, parent, commit)
        checked = investigation.confirm(control, complete) if complete else None
        if is_confirmed and checked and checked.is_no_worse:
            return False
        is_confirmed &= bool(checked and checked.is_worse)
    if is_confirmed or investigation.is_like_good(restored):
        return True
    investigation.suspects[commit] = found
    return False


def _moves(investigation: Investigation, packages: Sequence[str]) -> list[Move]:
    moves = [investigation.moves[package] for package in packages]
    if len(moves) == 1:
        return moves[0]
    return merge_moves(investigation.commits, chain(*moves)) if all(moves) else []


def _narrowed(
    investigation: Investigation, swap: Finding, packages: Sequence[str], moves: Sequence[Move]
) -> list[Finding]:
    """If the pin changed more than once, search the versions that it went through."""
    commits = tuple(move.commit for move in moves)
    if not any(move.version for move in moves[:-1]):
        return [replace(swap, commits=commits)]
    (package,), (first, last) = packages, swap.arms
    between = (first.with_version(package, move.version) if move.version else None for move in moves[:-1])
    names = [investigation.commits[0], *commits]
    candidates = FixedCandidates(digest(first.id, last.id), "commit", names, [first, *between, last])
    found = [finding for finding in investigation.search(candidates) if finding.outcome == "found"]
    return found or [replace(swap, commits=commits)]
