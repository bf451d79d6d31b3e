"""One rung's pieces, joined without encoding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, pairwise

import av
from av.container import OutputContainer
from av.stream import Stream

from services.watermarker.rendering import Piece, digest
from services.watermarker.timing import decode_times, durations
from wholecut.media.decoding import UNPROBED
from wholecut.media.mezzanine import TIME_BASE
from wholecut.saga.job import Job


@dataclass(frozen=True)
class Picture:
    job: Job
    pieces: Sequence[Piece]
    frames: int
    lead: int
    end_s: Fraction
    """The last frame stays up until then."""

    def add_to(self, output: OutputContainer) -> Stream:
        with av.open(self.job.fetch(self.pieces[0].key)) as first:
            stream = output.add_stream_from_template(first.streams.video[0])
        stream.time_base = TIME_BASE
        return stream

    def packets(self) -> Iterator["av.Packet[Stream]"]:
        """In decoding order. Only one piece is on disk at a time."""
        for group, following in pairwise(chain(self._groups(), [None])):
            assert group
            shown_at = [packet.pts or 0 for packet in group]
            end = following[0].pts if following else round(self.end_s / TIME_BASE)
            assert end
            timed = zip(group, decode_times(shown_at, self.lead), durations(shown_at, end), strict=True)
            for packet, dts, duration in timed:
                packet.dts, packet.duration = dts, duration
                yield packet

    def _groups(self) -> Iterator[list["av.Packet[Stream]"]]:
        """From each keyframe to the next."""
        for piece in self.pieces:
            path = self.job.fetch(piece.key)
            if digest(path) != piece.sha256:
                raise RuntimeError(f"{piece.key} has changed since it was stored.")
            group: list[av.Packet[Stream]] = []
            with av.open(path, container_options=UNPROBED) as container:
                assert container.streams.video[0].time_base == TIME_BASE
                shift = None
                for packet in container.demux():
                    if packet.pts is None:
                        break
                    shift = piece.start - packet.pts if shift is None else shift
                    packet.pts += shift
                    if group and packet.is_keyframe:
                        yield group
                        group = []
                    group.append(packet)
            yield group
            path.unlink()
