"""Gathers tracks into a redaction plan. Areas wait on disk, so that a long video needs little memory."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from services.analyzer import contact_sheet
from services.analyzer.boxes import Array
from services.analyzer.covering import COVER, covers, may_be_a_face
from services.analyzer.keeping import Keeper
from services.analyzer.scan import Scan
from services.analyzer.timeline import Timeline
from wholecut.media.redaction import Covers, Part, RedactionPlan
from wholecut.recipe import Redaction
from wholecut.saga.job import Job


class Planner:
    def __init__(self, options: Redaction, timeline: Timeline, size: tuple[int, int], job: Job) -> None:
        self.found_a_face = False
        self._timeline, self._size, self._job = timeline, size, job
        self._keeper = Keeper(options.keep, timeline, size)
        self._entries: list[contact_sheet.Entry] = []

    def add(self, track: Array) -> None:
        if not may_be_a_face(track):
            return
        self.found_a_face = True
        self._keeper.consider(track)
        self._entries += contact_sheet.entries(track, self._timeline, self._size)
        rows = covers(track, self._timeline, self._size)
        scans = self._scan_of(rows["frame"])
        for scan in np.unique(scans):
            with self._waiting(scan).open("ab") as file:
                rows[scans == scan].tofile(file)

    def store(self, read_scan: Callable[[int], Scan]) -> str:
        kept = self._keeper.kept_runs()
        parts = [self._store_part(scan, kept) for scan in range(len(self._timeline.starts))]
        plan = RedactionPlan(parts=parts, contact_sheet_key=self._store_sheet(kept, read_scan))
        return self._job.save("redaction.json", plan)

    def _store_part(self, scan: int, kept: set[int]) -> Part:
        pts, first = (
            np.split(self._timeline.pts, self._timeline.starts[scan : scan + 2])[1].tolist(),
            self._timeline.starts[scan],
        )
        part = Covers(frames={stamp: [] for stamp in pts})
        if (path := self._waiting(scan)).exists():
            rows = np.fromfile(path, COVER)
            rows = rows[~np.isin(rows["runs"], list(kept)).all(axis=1)]
            for frame, area in zip((rows["frame"] - first).tolist(), rows["area"].tolist(), strict=True):
                part.frames[pts[frame]].append(tuple(area))
            path.unlink()
        return Part(start=pts[0], key=self._job.save(f"covers/{scan}.json", part))

    def _store_sheet(self, kept: set[int], read_scan: Callable[[int], Scan]) -> str | None:
        portraits = dict.fromkeys(contact_sheet.chosen(self._entries, kept), b"")
        if not portraits:
            return None
        scans = {entry: int(self._scan_of(np.array(entry.frame))) for entry in portraits}
        for scan in set(scans.values()):
            stored = read_scan(scan).portraits
            portraits |= {entry: bytes(stored[entry.portrait]) for entry in scans if scans[entry] == scan}
        contact_sheet.draw(portraits, kept, len(self._entries), path := self._job.scratch / "faces.jpg")
        return self._job.store(path.name, path)

    def _scan_of(self, frames: Array) -> Array:
        return np.searchsorted(self._timeline.starts, frames, "right") - 1

    def _waiting(self, scan: int) -> Path:
        return self._job.scratch / f"covers-{scan}.bin"
