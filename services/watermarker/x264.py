"""The settings of the delivery encode."""

import hashlib
from fractions import Fraction

import av
from av.container import OutputContainer

from services.watermarker.ladder import Rung
from wholecut.cpus import usable_cpus
from wholecut.media.mezzanine import TIME_BASE

QUALITY = {"preset": "faster", "crf": "24"}
JOINABLE = "stitchable=1"
"""The same headers for every chunk, whatever it shows."""
ONLY_FORCED_KEYFRAMES = "keyint=infinite:scenecut=0"
THREADS_PER_CPU = 1.5
MAX_THREADS = 12
"""Each holds frames of its own. This many keep 1080p under a gigabyte."""
BT709, LIMITED_RANGE = 1, 1


def add_encoder(output: OutputContainer, rung: Rung, top: Rung, rate: Fraction, *, aligned: bool) -> av.VideoStream:
    """With `aligned`, keyframes fall only where the caller asks."""
    parameters = f"{JOINABLE}:{ONLY_FORCED_KEYFRAMES}" if aligned else JOINABLE
    stream = output.add_stream("libx264", rate, QUALITY | {"forced-idr": "1", "x264-params": parameters})
    assert isinstance(stream, av.VideoStream)
    encoder = stream.codec_context
    encoder.width, encoder.height, encoder.sample_aspect_ratio = rung.width, rung.height, Fraction(1)
    stream.time_base = encoder.time_base = TIME_BASE
    encoder.colorspace = encoder.color_primaries = encoder.color_trc = BT709
    encoder.color_range = LIMITED_RANGE
    threads = min(THREADS_PER_CPU * usable_cpus(), MAX_THREADS)
    # With one thread x264 would work inside the call, and keep the other rungs waiting.
    encoder.thread_type, encoder.thread_count = "FRAME", max(2, round(threads * rung.pixels / top.pixels))
    return stream


def fingerprint() -> str:
    """Changes with whatever could change the headers. A worker deployed mid-order joins only chunks that match."""
    return hashlib.sha256(repr((QUALITY, JOINABLE, ONLY_FORCED_KEYFRAMES, av.__version__)).encode()).hexdigest()[:8]
