"""The files that the first release imported into `first-release.zip`, and later ones of the same benchmarks.

To make the zip, that release ran `torchhound import` on `files(day)` for the days 1 to 3, with `--date`.
"""

from tests.formats.made_up_files import benchmark, metrics, record, write


def files(day, python="3.11.9"):
    value, commit = 1 + day / 100, f"{day:040}"
    tests = [benchmark("test_x", value), benchmark("test_y", 2 * value)]
    records = [
        record("a", "speedup", [value], {"batch": 1, "arch": "H100"}),
        record("b", "bandwidth", [900 * value], unit="MB/s"),
        record("c", "score", [50 * value], extra_info={"unit": "ns/op"}),
        record("d", "ttft_ms", [0 if day == 2 else value]),
    ]
    if day == 2:  # neighbours that changed the others' names
        tests.append(benchmark("test_x", 7, "test_b.py"))
        records.append(record("a", "speedup", [7], {"batch": 8, "arch": "H100"}))
    run = {
        "machine_info": {"python_version": python},
        "commit_info": {"id": commit, "time": f"2026-01-{day:02}T00:00:00+00:00"},
        "datetime": f"2026-01-{day:02}T12:00:00",
        "benchmarks": tests,
    }
    dated = {"head_sha": commit, "timestamp": 1767225600 + 86400 * (day - 1)}
    distributed = {
        "name": "distributed",
        "args": {"model": "m", "ngpus": 8},
        "metrics": {"0-fwd_mean": value},
    }
    return [
        write(f"pytest-{day}.json", run),
        write(f"v3-{day}.json", [each | dated for each in records]),
        write(f"undated-{day}.json", record("e", "instruction_count", [day], {"is_dynamic": True})),
        metrics(f"metrics-202601{day:02}000000.json", {"m_latency": value, "m_cmem": "OOM"}, device="T4"),
        write(f"distributed-{day}.json", distributed),
    ]
