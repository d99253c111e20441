"""The checks of `torchhound doctor`. Each reports a fact and, if something is wrong, what to do about it."""
