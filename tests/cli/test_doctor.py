import datetime as dt
from itertools import pairwise

from torchhound.doctor.machine import noise


def findings(done):
    """Each finding's level and topic, having checked that whatever is not well has a next step."""
    lines = done.stdout.splitlines()
    for line, following in pairwise(lines):
        assert following.startswith(" ") == line.startswith(("skipped", "warning", "problem"))
    return {tuple(line.split()[:2]) for line in lines[:-1] if not line.startswith(" ")}


def test_a_sound_installation_has_no_problem(cli, index, history, monkeypatch, workspace):
    index.publish(dt.datetime.now(dt.UTC).date())
    monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))
    monkeypatch.delenv("AIRFLOW_HOME")

    done = cli("doctor", "--strict")

    assert done.returncode == 0
    assert {("ok", topic) for topic in ("settings", "suite", "index", "repo", "store")} <= findings(done)
    assert workspace.store.keys("") == []


def test_each_problem_is_found_and_none_stops_the_others(cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "torchhound.toml").write_text(
        'suite = "none.py"\nrepo = "nowhere"\nstore = "file/store"\ntargets.gpu.device = "cuda:99"\n'
        'notices.notifiers = [{ notifier = "no.such.Notifier" }]'
    )
    monkeypatch.setenv("TORCHHOUND_HOME", str(tmp_path / "file" / "home"))
    monkeypatch.delenv("AIRFLOW_HOME")

    done = cli("doctor", "--strict")

    assert (done.returncode, done.stderr) == (1, "")
    problems = {topic for level, topic in findings(done) if level == "problem"}
    assert problems == {"suite", "index", "repo", "store", "notices", "disk", "gpu"}


def test_noise_is_read_from_the_files_that_are_there(tmp_path):
    assert not [finding for finding in noise(tmp_path) if "clock" in finding.fact]
    governor = tmp_path / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"
    governor.parent.mkdir(parents=True)
    governor.write_text("powersave\n")
    assert "--governor performance" in next(noise(tmp_path)).next_step
