"""Suite files, and the cases that ship with torchhound."""
