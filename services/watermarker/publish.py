"""The watermarker's work."""

import av

from services.watermarker.mark import Overlay, draw
from wholecut.media.mezzanine import TIME_BASE, Mezzanine, decode
from wholecut.recipe import Watermark
from wholecut.saga.events import AnalysisCompleted, WatermarkingCompleted
from wholecut.saga.job import Job


def publish(analyzed: AnalysisCompleted, job: Job) -> WatermarkingCompleted:
    mezzanine = job.load(analyzed.mezzanine_key, Mezzanine)
    options, image_key = analyzed.brief.recipe.watermark or Watermark(), analyzed.brief.watermark_key
    overlay = None
    if image_key or options.text:
        mark = draw(options, job.fetch(image_key) if image_key else None)
        overlay = Overlay(mark, options, mezzanine.width, mezzanine.height)

    mp4, poster = job.scratch / "video.mp4", job.scratch / "poster.jpg"
    with av.open(mp4, "w", options={"movflags": "+faststart"}) as output:
        video = output.add_stream("libx264", mezzanine.frame_rate, {"preset": "faster", "crf": "24"})
        video.width, video.height, video.thread_type = mezzanine.width, mezzanine.height, "FRAME"
        video.time_base = video.codec_context.time_base = TIME_BASE
        video.codec_context.colorspace = video.codec_context.color_primaries = video.codec_context.color_trc = 1
        if mezzanine.audio_key:
            with av.open(job.fetch(mezzanine.audio_key)) as sound:
                audio = output.add_stream_from_template(sound.streams.audio[0])
                for packet in sound.demux():
                    if packet.size:
                        packet.stream = audio
                        output.mux(packet)
        for chunk in mezzanine.chunks:
            for frame in decode(job.fetch(chunk.key), chunk):
                assert frame.pts is not None
                if overlay:
                    overlay.blend(frame)
                if frame.pts == 0:
                    frame.to_image().save(poster, quality=88)  # type: ignore[no-untyped-call]
                frame.pict_type = av.video.frame.PictureType.NONE
                output.mux(video.encode(frame))
                job.progress(frame.pts / mezzanine.end)
        output.mux(video.encode())

    return WatermarkingCompleted(
        order_id=analyzed.order_id,
        video=analyzed.video,
        notes=analyzed.notes,
        outputs={
            "mp4": job.store("mp4/video.mp4", mp4),
            "poster": job.store("poster/poster.jpg", poster),
            "analysis": job.store("analysis/analysis.json", job.fetch(analyzed.analysis_key)),
        },
    )
