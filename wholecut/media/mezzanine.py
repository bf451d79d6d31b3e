"""The mezzanine: any upload, made into the one kind of video that the later steps read.

It is H.264, upright, progressive, with even sides and square pixels, in limited-range 8-bit 4:2:0 BT.709.
Its timeline is the published video's, in ticks of `TIME_BASE`. Sound, if any, is AAC and starts at zero.
"""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from pydantic import BaseModel

TIME_BASE = Fraction(1, 90_000)


class Chunk(BaseModel):
    """A video-only MP4 that decodes by itself. The first starts at zero, and each where the last one ends."""

    key: str
    start: int
    end: int
    frames: int


class Mezzanine(BaseModel):
    width: int
    height: int
    chunks: list[Chunk]
    audio_key: str | None

    @property
    def end(self) -> int:
        return self.chunks[-1].end

    @property
    def frames(self) -> int:
        return sum(chunk.frames for chunk in self.chunks)

    @property
    def frame_rate(self) -> Fraction:
        """The mean: frames need not be evenly spaced."""
        return (self.frames / (self.end * TIME_BASE)).limit_denominator(1001)


def seconds(ticks: int) -> float:
    return float(ticks * TIME_BASE)


def decode(path: Path, chunk: Chunk) -> Iterator[av.VideoFrame]:
    """The chunk's frames in order, with `pts` on the mezzanine's timeline."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        first = None
        for frame in container.decode(stream):
            assert frame.pts is not None
            assert stream.time_base is not None
            first = frame.pts if first is None else first
            frame.pts = chunk.start + round((frame.pts - first) * stream.time_base / TIME_BASE)
            frame.time_base = TIME_BASE
            yield frame
