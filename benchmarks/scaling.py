"""Time and memory for a 1080p video, and for one ten times as long."""

import threading
from contextlib import suppress

import psutil
import typer

from benchmarks.bench import clip, publish, report, timed, warm
from tests.support.clips import ffmpeg
from tests.support.system import STEPS


def main(loops: int = 2, hls: bool = False):
    rows = []
    for count in (loops, 10 * loops):
        with warm() as system:
            lake, folder = clip("lake_1080p25_422_10bit.mp4", system.folder), system.folder
            ffmpeg("-i", lake, "-pix_fmt", "yuv420p", "-preset", "veryfast", once := folder / "once.mp4")
            ffmpeg("-stream_loop", count - 1, "-i", once, "-c", "copy", video := folder / "video.mp4")
            peaks, done = dict.fromkeys(STEPS, 0), threading.Event()
            threading.Thread(target=_watch_memory, args=[system, peaks, done]).start()
            try:
                seconds, (order, _) = timed(publish, system, video, hls=hls)
            finally:
                done.set()
            rows.append(report(video_s=order["video"]["duration_s"], seconds=seconds, **peaks))
    report(**{f"{name}_ratio": rows[1][name] / rows[0][name] for name in rows[0]})


def _watch_memory(system, peaks, done):
    """Each worker's resident megabytes, with its child's."""
    workers = {child.cmdline()[0].split()[-1]: child for child in system.processes["up"].children()}
    while not done.wait(0.1):
        for step in STEPS:
            with suppress(psutil.Error):
                family = [workers[step], *workers[step].children()]
                peaks[step] = max(peaks[step], sum(process.memory_info().rss for process in family) // 10**6)


if __name__ == "__main__":
    typer.run(main)
