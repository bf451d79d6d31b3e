"""The parts of an MP4 or QuickTime edit list that FFmpeg gets wrong.

It fills a blank between two edits with the start of the recording, which the owner may have trimmed away. It also
ignores an edit's speed, and so shows some footage twice.
"""

import struct
from bisect import bisect
from dataclasses import dataclass, field
from itertools import accumulate, dropwhile
from pathlib import Path

from wholecut.media.boxes import find_boxes, read_box

BLANK = -1
ROUNDING_S = 0.001


@dataclass(frozen=True)
class Edits:
    blanks: list[tuple[float, float]] = field(default_factory=list)
    """From and to, in seconds. A blank before the first edit is not listed."""
    changes_speed: bool = False

    def is_blank(self, seconds: float) -> bool:
        seconds += ROUNDING_S
        begun = bisect(self.blanks, (seconds, 0))
        return begun > 0 and seconds < self.blanks[begun - 1][1]


def read_edits(path: Path) -> dict[int, Edits]:
    """By the id of their track."""
    with path.open("rb") as file:
        timescale = _after_dates(read_box(file, "moov/mvhd"))
        return {
            _after_dates(read_box(file, "tkhd", track)): _parse(read_box(file, "edts/elst", track), timescale)
            for track in find_boxes(file, "moov/trak")
            if timescale
        }


def _parse(box: bytes, timescale: int) -> Edits:
    entry = struct.Struct(">Qqi" if box[:1] == b"\1" else ">Iii")
    count = min(int.from_bytes(box[4:8]), len(box[8:]) // entry.size)
    edits = list(entry.iter_unpack(box[8:][: count * entry.size]))
    ends = accumulate(length for length, _, _ in edits)
    placed = dropwhile(lambda edit: edit[2] == BLANK, ((end, *edit) for end, edit in zip(ends, edits, strict=True)))
    return Edits(
        [((end - length) / timescale, end / timescale) for end, length, source, _ in placed if source == BLANK],
        # A lone edit's speed is too often junk to be believed.
        len({speed for _, source, speed in edits if source != BLANK}) > 1,
    )


def _after_dates(header: bytes) -> int:
    """The field that follows a header's two dates: the movie's timescale, or a track's id."""
    return int.from_bytes(header[20:24] if header[:1] == b"\1" else header[12:16])
