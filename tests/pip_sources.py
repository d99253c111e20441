"""Where installs get their packages in a test."""

import os

from torchhound.builds.pip_settings import pip_settings


def configure_pip(monkeypatch, **settings):
    """Replace all of the user's pip settings with those given. Call `pip_settings.cache_clear` afterwards."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "REQUESTS_CA", "CURL_CA"))]:
        monkeypatch.delenv(name)
    quiet = {"config_file": os.devnull, "disable_pip_version_check": 1, "no_cache_dir": 1, "retries": 0}
    for key, value in (quiet | settings).items():
        monkeypatch.setenv(f"PIP_{key.upper()}", str(value))
    pip_settings.cache_clear()
