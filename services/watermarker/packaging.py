"""Joins, checks and stores the MP4 and the HLS stream, with one file on disk at a time."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from pydantic import BaseModel

from services.watermarker import fragments
from services.watermarker.check import check
from services.watermarker.ladder import Rung
from services.watermarker.mp4 import OnSeconds, Track, write_fragmented, write_whole
from services.watermarker.picture import Picture
from services.watermarker.playlists import Rendition, master_playlist, media_playlist
from services.watermarker.sound import Sound
from services.watermarker.storyboard import store_storyboard
from wholecut.saga.events import Outputs
from wholecut.saga.job import Job


class Packaged(BaseModel):
    outputs: Outputs


def package_mp4(job: Job, picture: Picture, sound: Sound | None, on_seconds: OnSeconds) -> Packaged:
    tracks: list[Track] = [picture, sound] if sound else [picture]
    write_whole(path := job.scratch / "video.mp4", tracks, on_seconds)
    check(path, tracks, on_seconds)
    return Packaged(outputs={"mp4": job.store(f"mp4/{path.name}", path)})


def package_hls(job: Job, pictures: dict[Rung, Picture], sound: Sound | None, on_seconds: OnSeconds) -> Packaged:
    """A player stalls where one track runs out before the other, so the shorter is drawn out to match."""
    top, *_ = pictures.values()
    end_s: Fraction = max(top.end_s, sound.end_s) if sound else top.end_s
    outputs, videos, audio = {}, {}, None
    for rung, picture in pictures.items():
        path, videos[rung] = _write(job, rung.name, replace(picture, end_s=end_s), on_seconds)
        if len(videos) == len(pictures):  # the smallest is the cheapest to decode
            outputs["storyboard"] = store_storyboard(job, path, float(end_s), on_seconds)
        _store(job, path, videos[rung])
    if sound:
        path, audio = _write(job, "audio", sound.lasting(end_s), on_seconds)
        _store(job, path, audio)
    master = master_playlist(videos, audio, sound.channels if sound else 0, float(top.frames / top.end_s))
    return Packaged(outputs={"hls": _store_playlist(job, "master", master)} | outputs)


def _write(job: Job, name: str, track: Track, on_seconds: OnSeconds) -> tuple[Path, Rendition]:
    write_fragmented(path := job.scratch / f"{name}.mp4", track, on_seconds)
    check(path, [track], on_seconds)
    return path, Rendition(name, fragments.codec(path), fragments.segments(path, float(track.end_s)))


def _store(job: Job, path: Path, rendition: Rendition) -> None:
    job.store(f"hls/{path.name}", path)
    _store_playlist(job, rendition.name, media_playlist(rendition))


def _store_playlist(job: Job, name: str, text: str) -> str:
    (path := job.scratch / f"{name}.m3u8").write_text(text)
    return job.store(f"hls/{path.name}", path)
