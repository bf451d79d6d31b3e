"""Brings an order's source to this machine."""

from pathlib import Path

from wholecut.saga.events import Brief
from wholecut.saga.job import Job


def fetch_source(brief: Brief, job: Job) -> Path:
    return job.fetch(brief.source_key)
