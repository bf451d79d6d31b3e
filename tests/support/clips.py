"""Generated clips, and ways to look inside a video."""

import subprocess

import av
from imageio_ffmpeg import get_ffmpeg_exe


def ffmpeg(*arguments):
    subprocess.run([get_ffmpeg_exe(), "-nostdin", "-v", "error", "-y", *map(str, arguments)], check=True)


def make_clip(path, seconds=1, size="160x96", rate=10, sound=True):
    tone = ["-f", "lavfi", "-i", f"sine=d={seconds}:r=48000"] if sound else []
    picture = ["-f", "lavfi", "-i", f"testsrc2=d={seconds}:s={size}:r={rate}"]
    ffmpeg(*picture, *tone, "-preset", "ultrafast", "-g", rate, "-pix_fmt", "yuv420p", f"file:{path}")
    return path


def frames(path):
    """(seconds, RGB array) for each frame."""
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            yield frame.time, frame.to_ndarray(format="rgb24")
