"""The quick suite against itself, with nothing else running."""

from tests.scorecard.same_build import on_the_cpu


def run(data):
    return on_the_cpu()
