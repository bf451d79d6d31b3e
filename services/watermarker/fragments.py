"""Finds the segments in a fragmented MP4, and names its codec."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av


@dataclass(frozen=True)
class Segment:
    offset: int
    size: int
    seconds: float


def segments(path: Path, end_s: float) -> list[Segment]:
    """What comes before the first is the file's header."""
    with av.open(path) as container:
        tick = float(container.streams[0].time_base or 0)
    size = path.stat().st_size
    with path.open("rb") as file:
        starts = [(at, _decode_time(file, at, end) * tick) for at, end in _boxes(file, b"moof", 0, size)]
    ends = [*starts[1:], (size, end_s)]
    return [Segment(at, end - at, until - since) for (at, since), (end, until) in zip(starts, ends, strict=True)]


def codec(path: Path) -> str:
    """As RFC 6381 spells it, from the stream's own header."""
    with av.open(path) as container:
        stream = container.streams[0]
        header = stream.codec_context.extradata
        assert header
        return f"avc1.{header[1:4].hex()}" if stream.type == "video" else f"mp4a.40.{header[0] >> 3}"


def _decode_time(file: BinaryIO, start: int, end: int) -> int:
    for kind in (b"traf", b"tfdt"):
        start, end = next(_boxes(file, kind, start + 8, end))
    file.seek(start + 12)  # past its size, kind, version and flags
    return int.from_bytes(file.read(end - start - 12))


def _boxes(file: BinaryIO, kind: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each box of this kind starts and ends."""
    while start < end:
        file.seek(start)
        size, found = struct.unpack(">I4s", file.read(8))
        if found == kind:
            yield start, start + size
        start += size
