"""Compares any two builds on demand, for `torchhound ab` and the DAG `compare`."""
