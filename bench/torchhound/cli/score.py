"""`torchhound score`"""

import logging
import uuid
from typing import TYPE_CHECKING, Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli import options
from torchhound.cli.opening import require_store, workspace_for
from torchhound.cli.output import progress, show
from torchhound.store import Store

if TYPE_CHECKING:
    from torchhound.nights.scores import Score

log = logging.getLogger(__name__)


def score(
    control: Annotated[str | None, typer.Argument(help="The older build.")] = None,
    treatment: Annotated[str | None, typer.Argument(help="The build to test.")] = None,
    suite: options.SuiteOption = None,
    keyword: options.KeywordOption = None,
    tags: options.TagOption = None,
    device: options.DeviceOption = "cpu",
    requirements: options.WithOption = None,
    store: options.StoreOption = None,
    format: options.FormatOption = "text",
) -> None:
    """Sum up a suite's speed in one number: 1000 is equal, and more is faster.

    With two builds, written as for `ab`, it measures them. With none, it shows each target's latest
    comparison with its anchor, the old nightly that slow drift is measured against.
    """
    from torchhound.comparisons.comparison import judge_comparison, plan_comparison
    from torchhound.comparisons.stored import save_comparison
    from torchhound.measure.experiment import run_experiment
    from torchhound.measure.thread_variables import callers_threads
    from torchhound.nights.scores import comparison_score
    from torchhound.report.score import scores_document, scores_json

    workspace = workspace_for(store)
    with progress():
        if control is None and not (suite or keyword or tags or requirements or device != "cpu"):
            require_store(store)
            scores = _anchor_scores(workspace.store)
        elif control is None or treatment is None:
            raise TorchhoundError(
                "Give two builds to measure. For the stored scores, give no builds and choose no cases."
            )
        else:
            job = plan_comparison(
                workspace,
                f"score-{uuid.uuid4().hex}",
                control,
                treatment,
                suite=suite,
                keyword=keyword or (),
                tags=tags or (),
                device=device,
                requirements=requirements or (),
                pair_all=True,
                threads=callers_threads(workspace.settings.measuring),
            )
            run_experiment(job, workspace)
            comparison = judge_comparison(workspace.store, job, keep=True)
            save_comparison(workspace.store, comparison)
            first = comparison.verdicts[0]
            if (found := comparison_score(workspace.store, [job])) is None:
                raise TorchhoundError(
                    f"No case counts for a score. {first.case} is {first.verdict}: {first.detail}"
                )
            scores = [found]
    show(format, scores_document(scores), scores_json(scores))


def _anchor_scores(store: Store) -> list["Score"]:
    from torchhound.nights.scores import anchor_score
    from torchhound.store.verdicts import judged_targets

    scores = {target: anchor_score(store, target) for target in judged_targets(store)}
    if not any(scores.values()):
        raise TorchhoundError(
            f"The store {store.location} holds no score: no target's latest comparison with its anchor "
            "has a case that ran with both builds. Give two builds to measure them now."
        )
    for target in [target for target, found in scores.items() if found is None]:
        log.warning("The target %s has no score: its anchor was not measured, or no case counted.", target)
    return list(filter(None, scores.values()))
