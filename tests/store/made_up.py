"""Stores verdicts that a test has made up, with no samples behind them."""

from torchhound.judge.table import to_table
from torchhound.store.verdicts import write_summary


def write_verdicts(store, target, night, run, rows):
    write_summary(store, target, night, run, to_table(rows))
