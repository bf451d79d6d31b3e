"""Measures a source from its packets, since headers lie."""

from dataclasses import dataclass
from pathlib import Path

import av

from wholecut.errors import Refused

# Containers that hold their own media. A playlist or concat script would have FFmpeg open what it names.
CONTAINERS = "mov,matroska,mpegts,mpeg,avi,flv,asf,ogg,gif,mxf,dv,ivf,mp3,wav"
INPUT_OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}


@dataclass(frozen=True)
class Source:
    video_index: int
    audio_index: int | None
    start_s: float
    duration_s: float
    frames: int
    width: int
    height: int
    plain_h264: bool


def probe(path: Path) -> Source:
    try:
        with av.open(path, options=INPUT_OPTIONS) as container:
            movies = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
            if not movies:
                raise Refused("no_video", "The file has no video track.")
            video = movies[0]
            index = video.index
            frame = next(container.decode(video), None)
            audio_index = next((s.index for s in container.streams.audio), None)
            if frame is None:
                raise Refused("undecodable", "The video track has no frame that can be decoded.")
            plain = (
                video.codec_context.name == "h264"
                and frame.format.name == "yuv420p"
                and not frame.rotation
                and video.sample_aspect_ratio in (None, 1)
            )
        with av.open(path, options=INPUT_OPTIONS) as container:
            spans = [
                (packet.pts * packet.time_base, (packet.pts + (packet.duration or 0)) * packet.time_base)
                for packet in container.demux(index)
                if packet.pts is not None and not packet.is_discard
            ]
    except av.FFmpegError:
        raise Refused("not_a_video", "The file is not a video in a format that Wholecut reads.") from None
    start, end = min(start for start, _ in spans), max(end for _, end in spans)
    width, height = (frame.height, frame.width) if frame.rotation % 180 else (frame.width, frame.height)
    return Source(index, audio_index, float(start), float(end - start), len(spans), width, height, plain)
