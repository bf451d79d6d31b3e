"""Makes the mezzanine's sound: one unbroken AAC track, built in parts that a later attempt can keep."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from pydantic import BaseModel

from services.transcoder.container import open_unprobed, read_packets
from services.transcoder.samples import BLOCK, Blocks, sample_blocks
from services.transcoder.scan import Sound
from services.transcoder.timeline import SECOND, Clock
from wholecut.media.decoding import Damage
from wholecut.saga.job import Job

BITS_PER_CHANNEL = 80_000
CHUNKS_PER_PART = 20
"""Sound is this much cheaper than video."""
MAX_WANDER = SECOND // 100
WARM_UP_BLOCKS = 16


class Part(BaseModel):
    key: str
    packets: int
    last: bool
    damaged: int


class NotCopyable(Exception):
    """The track is damaged, or changes its form along the way."""


@dataclass(frozen=True)
class _Track:
    """AAC packets of `BLOCK` samples each, end to end."""

    name: str
    rate: int
    layout: str
    start: int
    """The first packet's time, in samples. Never after zero."""
    packets_from: Callable[[int], Iterator[bytes]]


def make_sound(path: Path, sound: Sound, clock: Clock, job: Job, progress: Callable[[float], None]) -> tuple[str, bool]:
    """The key of the stored track, and whether any of it was damaged."""
    layout = "mono" if sound.channels == 1 else "stereo"
    damage = Damage()
    if (start := _copy_start(sound, clock)) is not None:
        # A track that starts late gets silent packets in front. One that starts early keeps one, to prime the decoder.
        shift = start // BLOCK + 2 if start % BLOCK else start // BLOCK + 1
        copied = partial(_copied, path, sound, clock, layout, shift, progress)
        with suppress(NotCopyable):
            return _store(_Track("copied", sound.rate, layout, start - shift * BLOCK, copied), job, damage)
    rate = 44_100 if sound.rate == 44_100 else 48_000
    blocks = sample_blocks(path, sound.index, clock, rate, layout, damage, progress)
    return _store(_Track("encoded", rate, layout, -BLOCK, partial(_encoded, blocks, rate, layout)), job, damage)


def _copy_start(sound: Sound, clock: Clock) -> int | None:
    """The time of the first packet, in samples, if they all follow it closely enough to be copied."""
    if not sound.plain_aac or sound.corrupt or sound.rate > 48_000:
        return None
    numbers = np.flatnonzero(clock.wanted)
    starts = clock.times[numbers] - numbers * (BLOCK * SECOND / sound.rate)
    start = float(np.median(starts))
    trimmed_in_view = numbers[0] and clock.times[numbers[0]] > 0
    if trimmed_in_view or (np.diff(numbers) > 1).any() or np.abs(starts[1:] - start).max(initial=0) > MAX_WANDER:
        return None
    return round(start * sound.rate / SECOND)


def _copied(
    path: Path, sound: Sound, clock: Clock, layout: str, shift: int, progress: Callable[[float], None], first: int
) -> Iterator[bytes]:
    if first < shift:
        *_, silence = _encoded(iter([np.zeros((sound.channels, BLOCK), np.float32)] * 4), sound.rate, layout, 0)
        yield from (silence for _ in range(shift - first))
    stop = int(np.flatnonzero(clock.wanted)[-1]) + 1
    with open_unprobed(path) as container:
        decoder: Any = container.streams[sound.index].codec_context
        for number, packet in enumerate(islice(read_packets(container, sound.index), stop)):
            progress(number / stop)
            if number + shift >= first:
                # No later step decodes the sound, so it is checked here.
                try:
                    forms = {(frame.sample_rate, frame.layout.name) for frame in decoder.decode(packet)}
                except av.FFmpegError:
                    raise NotCopyable from None
                if forms - {(sound.rate, layout)}:
                    raise NotCopyable
                yield _without_adts(bytes(packet))


def _without_adts(data: bytes) -> bytes:
    if len(data) > 9 and data[0] == 0xFF and data[1] & 0xF6 == 0xF0:
        return data[7 if data[1] & 1 else 9 :]
    return data


def _encoded(blocks: Blocks, rate: int, layout: str, first: int) -> Iterator[bytes]:
    """To resume, the encoder is run up on the blocks before, so that its packets mesh with those already stored."""
    encoder: Any = av.CodecContext.create("aac", "w")
    _configure(encoder, rate, layout)
    skipped = max(first - WARM_UP_BLOCKS, 0)

    def packets() -> Iterator["av.Packet[Any]"]:
        for number, block in enumerate(islice(blocks, skipped, None)):
            frame = av.AudioFrame.from_ndarray(block, format="fltp", layout=layout)
            frame.sample_rate, frame.pts = rate, number * BLOCK
            yield from encoder.encode(frame)
        yield from encoder.encode(None)

    return map(bytes, islice(packets(), first - skipped, None))


def _configure(encoder: Any, rate: int, layout: str) -> None:
    encoder.sample_rate, encoder.layout, encoder.format, encoder.time_base = rate, layout, "fltp", Fraction(1, rate)
    encoder.bit_rate = min(BITS_PER_CHANNEL, 4 * rate) * encoder.layout.nb_channels
    # Without noise substitution, the header of this encoder's stream fits any AAC-LC packets, and the sound is cleaner.
    encoder.options = {"aac_coder": "fast", "aac_pns": "0"}


def _store(track: _Track, job: Job, damage: Damage) -> tuple[str, bool]:
    part_packets = max(1, round(job.settings.chunk_s * CHUNKS_PER_PART * track.rate / BLOCK))
    file = job.scratch / "sound.m4a"
    packets: Iterator[bytes] | None = None
    ahead: list[bytes] = []

    def make_part(first: int) -> Part:
        nonlocal packets, ahead
        packets = packets or track.packets_from(first)
        count = _write(file, track, islice(chain(ahead, packets), part_packets))
        ahead = list(islice(packets, 1))
        key = job.store(f"sound/{track.name}-{first}.m4a", file)
        return Part(key=key, packets=count, last=not ahead, damaged=damage.frames)

    parts: list[Part] = []
    while not (parts and parts[-1].last):
        first = sum(part.packets for part in parts)
        parts.append(job.checkpoint(f"sound-{track.name}-{first}", Part, partial(make_part, first)))
    damaged = any(part.damaged for part in parts)
    if len(parts) == 1:
        return parts[0].key, damaged
    _write(file, track, chain.from_iterable(_read(part, job) for part in parts))
    return job.store("sound/whole.m4a", file), damaged


def _write(file: Path, track: _Track, packets: Iterable[bytes]) -> int:
    count = 0
    with av.open(file, "w", format="mp4", options={"movie_timescale": str(track.rate)}) as output:
        stream = output.add_stream("aac", track.rate)
        _configure(stream.codec_context, track.rate, track.layout)
        for count, data in enumerate(packets, 1):
            packet: av.Packet[Any] = av.Packet(data)
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, track.rate), BLOCK
            packet.pts = packet.dts = track.start + (count - 1) * BLOCK
            packet.is_keyframe = True
            output.mux(packet)
    return count


def _read(part: Part, job: Job) -> Iterator[bytes]:
    path = job.fetch(part.key)
    with av.open(path, options={"ignore_editlist": "1"}) as container:
        yield from (bytes(packet) for packet in container.demux() if packet.size)
    path.unlink()
    job.progress(0)
