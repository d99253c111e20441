"""### Digest

Sends the overview to the notifiers, so that people can tell a quiet night from one that never ran.
This Airflow DAG exists only where `notices.digest` is set.
"""

from airflow.sdk import DAG

from torchhound.base.names import DIGEST
from torchhound.settings.loading import load_settings
from torchhound_airflow.notices import send_digest
from torchhound_airflow.runner import default_args

settings = load_settings()

if settings.notices.digest:
    with DAG(
        DIGEST,
        doc_md=__doc__,
        schedule=settings.notices.digest,
        catchup=False,
        is_paused_upon_creation=False,
        default_args=default_args(settings),
        tags={"torchhound"},
    ):
        send_digest()
