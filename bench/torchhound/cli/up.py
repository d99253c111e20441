"""`torchhound up`"""

from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from torchhound.cli.opening import settings_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress


def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1.")] = 8080,
    store: StoreOption = None,
) -> None:
    """Run Airflow with torchhound's DAGs on this machine, until Ctrl-C."""
    from torchhound.embedded.server import running
    from torchhound.pages.paths import OVERVIEW, framed_url

    settings = settings_for(store)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        with progress():
            server = stack.enter_context(running(settings, port, for_people=True))
        api = server.api
        print(f"Open {framed_url(api.address, OVERVIEW)}")
        print(f"Log in as {api.user} with the password {api.password}")
        print(f"Airflow's own pages and its API are at {api.address}")
        print(f"Results go to {settings.store_location}. Stop with Ctrl-C.", flush=True)
        server.wait_until(lambda: False)
