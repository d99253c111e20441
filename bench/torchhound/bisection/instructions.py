"""Compares builds by their instructions. Each count of a build is stored, and serves in every comparison.

A build's counts are numbered. A pair takes the same number from both builds, and so has one hash seed.
"""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, cached_property

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.bisection.samplers import Arms, Progress, SuiteSampler, TakePair, Trial, trial_of
from torchhound.bisection.state import Signal
from torchhound.measure.experiment import open_runner
from torchhound.measure.instructions import InstructionRunner, hash_seed
from torchhound.measure.judged import Judged
from torchhound.measure.machine import machine_for
from torchhound.records.build import Build
from torchhound.records.jobs import Job
from torchhound.records.results import ArmResult, CaseResult, Pair
from torchhound.store.samples import Conditions, write_result


class _Count(Model):
    build: str
    case: str
    number: str
    machine_class: str
    result: ArmResult
    seconds: float

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.build, self.case, self.number, self.machine_class


class InstructionSampler(SuiteSampler):
    """Failures and wrong outputs need no counter, so they are bisected as in a timed run."""

    def reuse(self, job: Job, survey: Judged) -> None:
        signalled = {row.case for row in survey.verdicts if row.is_signal}
        for result in (result for result in survey.results if result.case.name in signalled):
            for number, pair in enumerate(result.pairs):
                machine_class = survey.conditions[result.case.name].machine.machine_class
                for build, arm in ((job.control, pair.control), (job.treatment, pair.treatment)):
                    self._keep(build, result.case.name, str(number), machine_class, arm, pair.seconds)

    @contextmanager
    def open(self, control: Build, treatment: Build, progress: Progress) -> Iterator[TakePair]:
        job, taken = self.job(control, treatment, uuid.uuid4().hex), Counter(progress.pairs)
        new_pairs: defaultdict[str, list[Pair]] = defaultdict(list)
        open_timed = super().open

        def take_pair(signals: Sequence[Signal]) -> list[Trial]:
            failures = [signal for signal in signals if signal.failures]
            trials = dict(zip(failures, timed()(failures), strict=True)) if failures else {}
            numbers = {each: _number(taken[each], progress.is_probe) for each in signals if not each.failures}
            taken.update(signals)
            for number in set(numbers.values()):
                cases = [signal.case for signal in numbers if numbers[signal] == number]
                for case, (pair, reused) in self._pairs((job.control, job.treatment), cases, number, runner):
                    signal = next(signal for signal in numbers if signal.case == case)
                    trials[signal] = replace(trial_of(pair, signal), reused=reused)
                    new_pairs[case] += [pair] if reused < 2 else []
            return [trials[signal] for signal in signals]

        with ExitStack() as stack:  # nothing is installed unless a count is missing
            timed = cache(lambda: stack.enter_context(open_timed(control, treatment, progress)))
            runner = cache(lambda: stack.enter_context(open_runner(job, self.workspace)))
            yield take_pair
            for name, pairs in new_pairs.items():
                if pairs:
                    case = replace(self.case(runner()[0], name), instructions=True)
                    write_result(self.workspace.store, job, CaseResult(case, tuple(pairs)), runner()[1])

    def _pairs(
        self, arms: Arms, cases: list[str], number: str, opened: Callable[[], tuple[object, Conditions]]
    ) -> Iterator[tuple[str, tuple[Pair, int]]]:
        """Each case's pair with this number, and how many of its two counts were stored already."""

        def stored(build: Build, case: str) -> _Count | None:
            return self._counts.get((build.id, case, number, self._machine_class))

        missing = {case: [side for side in (0, 1) if not stored(arms[side], case)] for case in cases}
        for sides in {tuple(sides) for sides in missing.values() if sides}:
            runner, _ = opened()
            assert isinstance(runner, InstructionRunner)
            self._count(runner, arms, sides, [case for case in cases if missing[case] == list(sides)], number)
        for case in cases:
            control, treatment = (self._counts[each.id, case, number, self._machine_class] for each in arms)
            yield case, (Pair(control.result, treatment.result), 2 - len(missing[case]))

    def _count(
        self, runner: InstructionRunner, arms: Arms, sides: Sequence[int], names: list[str], number: str
    ) -> None:
        cases, earlier = [self.case(runner, name) for name in names], list(self._counts.values())
        known = {(each.build, each.case) for each in earlier}
        if new := [side for side in sides if any((arms[side].id, name) not in known for name in names)]:
            runner.write_bytecode(new, cases)
        worked = sorted((each.seconds, each.case) for each in earlier if each.result.status == "ok")
        longest = {case: seconds for seconds, case in worked}
        seed = hash_seed(f"{self.journal.id}-ends", number)  # the survey's
        for case, counted in runner.count(sides, cases, seed, longest):
            for side, each in zip(sides, counted, strict=True):
                self._keep(arms[side], case.name, number, self._machine_class, each.result, each.seconds)

    def _keep(
        self, build: Build, case: str, number: str, machine_class: str, result: ArmResult, seconds: float
    ) -> None:
        count = _Count(
            build=build.id,
            case=case,
            number=number,
            machine_class=machine_class,
            result=result,
            seconds=seconds,
        )
        self._counts[count.key] = self.journal.once(
            f"instructions/{digest(count.key)}", _Count, lambda: count
        )

    @cached_property
    def _counts(self) -> dict[tuple[str, str, str, str], _Count]:
        return {each.key: each for each in self.journal.all_of("instructions", _Count)}

    @cached_property
    def _machine_class(self) -> str:
        """Another processor runs other kernels, so a round that runs on one counts its builds again."""
        return machine_for(self._job).machine_class


def _number(pairs: int, is_probe: bool) -> str:
    """A probe shares only its first count, so that a culprit is confirmed on counts that did not pick it."""
    return f"probe-{pairs}" if is_probe and pairs else str(pairs)
