"""Runs the FFmpeg program."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence

from imageio_ffmpeg import get_ffmpeg_exe

from wholecut.errors import Unavailable


class FFmpegError(Exception):
    pass


def run_ffmpeg(arguments: Sequence[str], on_seconds: Callable[[float], None]) -> None:
    """`on_seconds` hears how much has been written, each time that grows."""
    command = [get_ffmpeg_exe(), "-nostdin", "-v", "error", "-progress", "pipe:1", "-stats_period", "0.25", *arguments]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as errors,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True) as ffmpeg,
    ):
        assert ffmpeg.stdout
        written = -1
        for line in ffmpeg.stdout:
            name, _, value = line.strip().partition("=")
            if name == "out_time_us" and value.isdigit() and int(value) > written:
                written = int(value)
                on_seconds(written / 1e6)
        if ffmpeg.wait():
            errors.seek(0)
            said = errors.read()[-2000:]
            raise Unavailable("scratch: the disk is full") if "No space left" in said else FFmpegError(said)
