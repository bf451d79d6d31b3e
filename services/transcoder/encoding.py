"""Makes chunks by one fast, near-lossless encode."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from pydantic import BaseModel

from services.transcoder.container import open_source, read_packets
from services.transcoder.plan import Plan
from services.transcoder.timeline import NEW_PARAMETERS, SECOND, Timeline
from wholecut.cpus import usable_cpus
from wholecut.errors import Refused
from wholecut.media.decoding import Damage, Decoded, decode_packets, decoder_for, in_time_order, refuse_if_ruined
from wholecut.media.mezzanine import TIME_BASE, Chunk, seconds
from wholecut.media.picture import conform, tag
from wholecut.saga.job import Job

X264 = {"preset": "ultrafast", "qp": "17", "a53cc": "0", "x264-params": "keyint=infinite"}
"""A fixed quantiser needs no look-ahead. This one keeps about 46 dB, far more than the delivery encode does."""
MAX_THREADS = 8


class Encoded(BaseModel):
    chunk: Chunk
    damaged: int


def encode_video(path: Path, plan: Plan, job: Job, progress: Callable[[float], None]) -> list[Encoded]:
    with open_source(path) as container:
        encoder = _Encoder(container, plan, job, progress)
        done: list[Encoded] = []
        while (start := done[-1].chunk.end if done else 0) < plan.timeline.end:
            done.append(job.checkpoint(f"encoded-{start}", Encoded, partial(encoder.encode, start)))
        return done


class _Encoder:
    """One decode runs through all the chunks that an attempt makes, so they can part at any frame."""

    def __init__(self, container: InputContainer, plan: Plan, job: Job, progress: Callable[[float], None]) -> None:
        self._container, self._plan, self._job, self._progress = container, plan, job, progress
        self._damage = Damage()
        self._frames: Iterator[av.VideoFrame] | None = None
        self._next: av.VideoFrame | None = None

    def encode(self, start: int) -> Encoded:
        if self._frames is None:
            self._frames = self._frames_from(start)
            self._next = next(self._frames, None)
            self._damage.frames = 0  # to begin in mid-stream raises errors of its own
        if self._next is None:
            raise Refused("undecodable", "The video track cannot be decoded. Export it again, as H.264.")
        file, count = self._job.scratch / "chunk.nut", 0
        self._next.pts = start
        with av.open(file, "w", format="nut") as output:
            rate = Fraction(SECOND, self._plan.timeline.video.step).limit_denominator(1001)
            stream = output.add_stream("libx264", min(max(rate, Fraction(1)), Fraction(60)), X264, time_base=TIME_BASE)
            stream.width, stream.height = self._plan.look.size
            stream.thread_type, stream.thread_count = "FRAME", min(usable_cpus() + 1, MAX_THREADS)
            tag(stream.codec_context)
            while self._next is not None and count < self._plan.chunk_frames:
                self._next.time_base, self._next.pict_type = TIME_BASE, av.video.frame.PictureType.NONE
                output.mux(stream.encode(self._next))
                self._next, count = next(self._frames, None), count + 1
            output.mux(stream.encode())
        damaged, self._damage.frames = self._damage.frames, 0
        refuse_if_ruined(damaged, max(count, damaged), seconds(start))
        end = self._plan.timeline.end if self._next is None else self._next.pts or 0
        key = self._job.store(f"video/encoded-{start}.nut", file)
        return Encoded(chunk=Chunk(key=key, start=start, end=end, frames=count), damaged=damaged)

    def _frames_from(self, start: int) -> Iterator[av.VideoFrame]:
        timeline, stream = self._plan.timeline, self._container.streams[self._plan.movie.index]
        assert isinstance(stream, av.VideoStream)
        decoder = decoder_for(stream, timeline.reorder_depth, side_alpha=self._plan.movie.side_alpha)
        decoded = decode_packets(decoder, self._packets_for(start, decoder), self._damage)
        # The deinterlacer looks at the frame before, so the conversion starts a little early.
        timed = _timed(decoded, timeline, start - 4 * timeline.video.step, self._damage)
        for frame in conform(in_time_order(timed), self._plan.look):
            if frame.pts is not None and frame.pts >= start:
                start = frame.pts + 1  # of two frames with one time, the first is kept
                yield frame

    def _packets_for(self, start: int, decoder: av.VideoCodecContext) -> Iterator["av.Packet[Any]"]:
        """Each with its number for a `pts`, from far enough back that the decoder has settled by `start`."""
        video = self._plan.timeline.video
        keys = np.flatnonzero(video.keys & video.wanted & (video.times <= start))
        first = keys[-3] if len(keys) >= 3 else 0
        parameters = self._plan.movie.packets.flagged(NEW_PARAMETERS)
        for number, packet in enumerate(read_packets(self._container, self._plan.movie.index)):
            self._progress(number / len(parameters))
            packet.pts, packet.dts = number, None
            if number >= first:
                yield packet
            elif number == 0 or parameters[number]:  # only for the headers in it: its picture must not be referred to
                with suppress(av.FFmpegError):
                    decoder.decode(packet)
                    decoder.decode(None)
                decoder.flush_buffers()


def _timed(decoded: Iterable[Decoded], timeline: Timeline, since: int, damage: Damage) -> Iterator[Decoded]:
    """The frames to publish, each with its time."""
    times, wanted = timeline.video.times, timeline.video.wanted
    place = highest = -1
    for frame, pixel_aspect in decoded:
        highest = max(highest, frame.pts or 0)
        if frame.pts is not None and not timeline.by_position:
            place = frame.pts
        else:  # by a key frame, all that comes before it has come out, so the count can be set right
            place = max(place + 1, highest if frame.key_frame or place < 0 else 0)
        if place < len(times) and wanted[place] and times[place] >= since:
            frame.pts = int(times[place])
            damage.frames += frame.is_corrupt
            yield frame, pixel_aspect
