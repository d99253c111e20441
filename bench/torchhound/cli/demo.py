"""`torchhound demo`"""

import shlex
import sys
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.cli.opening import settings_for
from torchhound.cli.output import progress, show_text


def demo() -> None:
    """Plant a slowdown in real torch, and watch Airflow name the commit. Takes some minutes."""
    from torchhound.demo.pipeline import run_demo
    from torchhound.report.incidents import incident_document

    with progress():
        done = run_demo(settings_for())
    for incident, result in done.incidents:
        show_text(incident_document(incident, result))
    program = shlex.quote(str(Path(sys.executable).with_name("torchhound")))
    print("\nTo open these runs in the Airflow UI:")
    print(f"  TORCHHOUND_HOME={shlex.quote(str(done.home))} {program} up\n")
    if done.blamed != {done.planted}:
        blamed = ", ".join(sorted(done.blamed)) or "no commit"
        raise TorchhoundError(
            f"The demo failed: it planted {done.planted}, and the pipeline blamed {blamed}."
        )
    if done.compilations:
        raise TorchhoundError(
            "The demo failed: the pipeline tried to compile, although the commit is Python."
        )
    print(f"The pipeline named the planted commit without compiling: {done.planted}")
