"""The settings. They come from `torchhound.toml`, and `TORCHHOUND_*` variables override the file."""
