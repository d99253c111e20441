"""Runs one peer's change-point detector at its defaults, inside that peer's environment.

Usage: python detect.py PACKAGE < series.json > answer.json
"""

import json
import sys
import time


def asv():
    from asv.step_detect import detect_steps

    return lambda values: [step[0] for step in detect_steps(values)[1:]]


def otava():
    from otava.analysis import compute_change_points

    return lambda values: [change.index for change in compute_change_points(values)[0]]


def mongodb():
    import numpy as np
    from signal_processing_algorithms.energy_statistics.energy_statistics import e_divisive

    np.random.seed(0)  # its permutation test draws from the global generator
    return e_divisive


DETECTORS = {"asv": asv, "apache-otava": otava, "signal-processing-algorithms": mongodb}

if __name__ == "__main__":
    detect = DETECTORS[sys.argv[1]]()
    series = json.load(sys.stdin)
    start = time.process_time()
    found = {name: sorted(map(int, detect(values))) for name, values in series.items()}
    json.dump({"found": found, "seconds": time.process_time() - start}, sys.stdout)
