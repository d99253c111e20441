"""The settings: one `torchhound.toml`, with `TORCHHOUND_*` variables over it."""
