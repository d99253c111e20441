"""Stores an experiment's job, and reads it back."""

from torchhound.records.jobs import Job
from torchhound.store.objects import Store
from torchhound.store.records import agree_on, read_record


def save_job(store: Store, job: Job) -> Job:
    return agree_on(store, f"experiments/{job.id}/job.json", job)


def load_job(store: Store, job_id: str) -> Job:
    return read_record(store, f"experiments/{job_id}/job.json", Job)


def completion_key(job: Job) -> str:
    return f"experiments/{job.id}/completion.json"
