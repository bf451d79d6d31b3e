"""Decodes a sound track into an unbroken run of samples that keeps time with the picture."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from services.transcoder.container import open_unprobed, read_packets
from services.transcoder.timeline import CLOCKED, SECOND, Clock
from wholecut.media.decoding import Damage

Samples = NDArray[np.float32]
"""A row for each channel."""
Blocks = Iterator[Samples]

BLOCK = 1024
"""The samples in an AAC-LC packet."""
GAP_S = 0.08
DRIFT_S = 0.012
DRIFT_LASTS_S = 0.15
"""Timestamps jitter, so an error smaller than a gap is mended only once it has lasted this long."""


def sample_blocks(
    path: Path, index: int, clock: Clock, rate: int, layout: str, damage: Damage, progress: Callable[[float], None]
) -> Blocks:
    """Blocks of `BLOCK` samples from time zero. Gaps are filled with silence, and overlaps are cut."""
    mixer = _Mixer(rate, layout)
    pending, any_given = mixer.silence(0), False
    for samples in _in_time(_decoded(path, index, clock, damage, progress), mixer):
        pending = np.concatenate([pending, samples], axis=1)
        while pending.shape[1] >= BLOCK:
            block, pending, any_given = pending[:, :BLOCK], pending[:, BLOCK:], True
            yield np.ascontiguousarray(block)
            progress(0)
    if pending.size or not any_given:
        yield np.concatenate([pending, mixer.silence(BLOCK - pending.shape[1])], axis=1)


def _decoded(
    path: Path, index: int, clock: Clock, damage: Damage, progress: Callable[[float], None]
) -> Iterator[tuple[av.AudioFrame, float | None]]:
    """Each frame, with its time in seconds if the file gives one."""
    with open_unprobed(path) as container:
        stream: Any = container.streams[index]
        for number, packet in enumerate(read_packets(container, index)):
            progress(number / len(clock.times))
            # The decoder moves a frame's time on by any samples that it skips, in the stream's own time base.
            packet.pts, packet.dts = round(int(clock.times[number]) / (stream.time_base * SECOND)), None
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError:
                damage.frames += 0 < number < len(clock.times) - 1  # a recording may start or stop in mid-packet
                continue
            if not clock.wanted[number]:  # decoded only for the sake of the next
                continue
            # MPEG streams time one packet in several. FFmpeg's guesses for the rest fail when the rate changes.
            guessed = number and packet.pos is None and container.format.name in CLOCKED
            for place, frame in enumerate(frames):
                yield frame, None if place or guessed else frame.time
        with suppress(av.FFmpegError):
            yield from ((frame, None) for frame in stream.codec_context.decode(None))


def _in_time(frames: Iterator[tuple[av.AudioFrame, float | None]], mixer: "_Mixer") -> Iterator[Samples]:
    position_s, surplus = 0.0, 0
    last_ahead_s = last_behind_s = 0.0  # when the timestamps last stood on each side of the tolerance
    for frame, time in frames:
        if time is not None:
            error = time - position_s
            last_ahead_s = position_s if error > -DRIFT_S else last_ahead_s
            last_behind_s = position_s if error < DRIFT_S else last_behind_s
            drifted = position_s - min(last_ahead_s, last_behind_s) > DRIFT_LASTS_S
            if drifted or abs(error) > GAP_S or not position_s:
                missing = round(error * mixer.rate) - surplus
                yield from (mixer.silence(min(left, mixer.rate)) for left in range(missing, 0, -mixer.rate))
                position_s, surplus = time, max(-missing, 0)
                last_ahead_s = last_behind_s = time
        position_s += frame.samples / frame.sample_rate
        for samples in mixer.mix(frame):
            yield samples[:, surplus:]
            surplus = max(surplus - samples.shape[1], 0)
    yield from mixer.mix(None)


class _Mixer:
    """Converts to one rate and layout, from frames whose own may change."""

    def __init__(self, rate: int, layout: str) -> None:
        self.rate = rate
        self._layout = av.AudioLayout(layout)
        self._form = ""
        self._graph: av.filter.Graph | None = None

    def silence(self, count: int) -> Samples:
        return np.zeros((self._layout.nb_channels, count), np.float32)

    def mix(self, frame: av.AudioFrame | None) -> Iterator[Samples]:
        if frame is not None:
            form = f"sample_rate={frame.sample_rate}:sample_fmt={frame.format.name}:channel_layout={frame.layout.name}"
            if form != self._form:
                yield from self.mix(None)
                self._form, self._graph = form, self._build(form, frame.layout)
            frame.pts = None
        if self._graph:
            self._graph.push(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while True:
                    # Floating-point sources can hold values that the encoder rejects.
                    yield np.nan_to_num(self._graph.pull().to_ndarray(), posinf=1, neginf=-1).astype(np.float32)

    def _build(self, form: str, layout: av.AudioLayout) -> av.filter.Graph:
        try:
            return self._chain(form)
        except av.FFmpegError:  # no downmix is defined for these channels, so the first are taken
            right = min(layout.nb_channels, 2) - 1
            return self._chain(form, ("pan", f"stereo|c0=c0|c1=c{right}"))

    def _chain(self, form: str, *first: tuple[str, str]) -> av.filter.Graph:
        graph = av.filter.Graph()
        chain = [
            ("abuffer", form),
            *first,
            ("aresample", "rematrix_maxval=1"),  # or a downmix could clip
            ("aformat", f"sample_fmts=fltp:sample_rates={self.rate}:channel_layouts={self._layout.name}"),
        ]
        graph.link_nodes(*(graph.add(*each) for each in chain), graph.add("abuffersink")).configure()
        return graph
