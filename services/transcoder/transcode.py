"""The transcoder's work."""

from services.transcoder.ffmpeg import run_ffmpeg
from services.transcoder.probe import INPUT_OPTIONS, probe
from services.transcoder.source import fetch_source
from wholecut.media.mezzanine import TIME_BASE, Chunk, Mezzanine
from wholecut.saga.events import Note, OrderCreated, TranscodingCompleted, Video
from wholecut.saga.job import Job


def transcode(order: OrderCreated, job: Job) -> TranscodingCompleted:
    path = fetch_source(order.brief, job)
    source = probe(path)
    scale = min(1, order.brief.recipe.max_resolution / min(source.width, source.height))
    width, height = (max(2, round(side * scale / 2) * 2) for side in (source.width, source.height))
    video, audio = job.scratch / "video.mp4", job.scratch / "audio.m4a"

    arguments = [word for name, value in INPUT_OPTIONS.items() for word in (f"-{name}", value)]
    arguments += ["-copyts", "-i", str(path), "-map", f"0:{source.video_index}", "-map_metadata", "-1"]
    if source.plain_h264 and (width, height) == (source.width, source.height):
        arguments += ["-c:v", "copy"]
    else:
        arguments += ["-vf", f"scale={width}:{height}:out_color_matrix=bt709:out_range=tv,format=yuv420p,setsar=1"]
        arguments += ["-fps_mode", "passthrough", "-c:v", "libx264", "-preset", "ultrafast", "-crf", "12"]
    arguments += ["-output_ts_offset", str(-source.start_s), str(video)]
    if source.audio_index is not None:
        in_sync = f"asetpts=PTS-{source.start_s}/TB,aresample=async=1:first_pts=0,aformat=channel_layouts=mono|stereo"
        arguments += ["-map", f"0:{source.audio_index}", "-map_metadata", "-1", "-af", in_sync, str(audio)]
    run_ffmpeg(arguments, lambda seconds: job.progress(seconds / source.duration_s))

    end = round(source.duration_s / TIME_BASE)
    mezzanine = Mezzanine(
        width=width,
        height=height,
        chunks=[Chunk(key=job.store(video.name, video), start=0, end=end, frames=source.frames)],
        audio_key=job.store(audio.name, audio) if audio.exists() else None,
    )
    downscaled = Note(code="downscaled", message=f"Scaled from {source.width}x{source.height} to {width}x{height}.")
    return TranscodingCompleted(
        order_id=order.order_id,
        brief=order.brief,
        mezzanine_key=job.save("mezzanine.json", mezzanine),
        video=Video(width=width, height=height, duration_s=round(source.duration_s, 3)),
        notes=[downscaled] if scale < 1 else [],
    )
