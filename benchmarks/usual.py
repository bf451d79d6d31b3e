"""What people run without Wholecut: FFmpeg at its defaults (x264 medium, CRF 23), and OpenCV in a loop."""

import json
from dataclasses import dataclass
from pathlib import Path

import av
import cv2

from tests.support.clips import ffmpeg

TONE_MAP = "zscale=t=linear:npl=203,format=gbrpf32le,zscale=p=bt709,tonemap=hable,zscale=t=bt709:m=bt709:r=tv"
PQ, HLG = 16, 18
# No frame is dropped or repeated, so that frames can be paired for scoring.
EVERY_FRAME = ["-fps_mode", "passthrough"]


@dataclass(frozen=True)
class Script:
    """Makes what Wholecut makes: 8-bit SDR of this size, with the logo at the bottom right."""

    source: Path
    size: tuple[int, int]
    logo: Path
    folder: Path

    @property
    def conform(self):
        with av.open(self.source) as container:
            hdr = container.streams.video[0].codec_context.color_trc in (PQ, HLG)
        return ",".join(["setpts=PTS-STARTPTS", "scale={}:{}".format(*self.size), *[TONE_MAP] * hdr, "format=yuv420p"])

    def three_steps(self, detect):
        """Transcode, look at every frame, and encode again with the logo."""
        mezzanine = self.folder / "mezzanine.mp4"
        ffmpeg("-i", self.source, "-map", "0:v:0", "-map", "0:a:0?", "-vf", self.conform, *EVERY_FRAME, mezzanine)
        video, faces = cv2.VideoCapture(str(mezzanine)), []
        while (frame := video.read()[1]) is not None:
            faces.append(detect(frame))
        (self.folder / "faces.json").write_text(json.dumps(faces))
        return self._overlay(mezzanine, "null", "three-steps.mp4", "-c:a", "copy")

    def bare(self):
        """One command, and no analysis."""
        return self._overlay(self.source, self.conform, "bare.mp4")

    def rung(self, size):
        """One rung of an HLS ladder."""
        hls = ["-f", "hls", "-hls_time", 4, "-hls_playlist_type", "vod", "-hls_segment_type", "fmp4"]
        hls += ["-hls_flags", "single_file", "-force_key_frames", "expr:gte(t,n_forced*4)"]
        playlist = self._overlay(self.source, self.conform, f"{min(size)}.m3u8", *hls, then="scale={}:{}".format(*size))
        return playlist.with_suffix(".m4s")

    def lossless(self):
        """Its frames as they are before any encoder."""
        path = self.folder / "usual-reference.nut"
        ffmpeg("-i", self.source, "-map", "0:v:0", "-vf", self.conform, *EVERY_FRAME, "-c:v", "utvideo", path)
        return path

    def _overlay(self, video, first, name, *options, then="null"):
        width, margin = round(0.15 * self.size[0]), round(0.03 * self.size[0])
        graph = f"[0:v:0]{first}[video];[1]scale={width}:-1,colorchannelmixer=aa=0.8[logo];"
        graph += f"[video][logo]overlay=W-w-{margin}:H-h-{margin},{then}"
        options = options if "hls" in options else (*options, "-movflags", "+faststart")
        ffmpeg(
            "-i", video, "-i", self.logo, "-filter_complex", graph, *EVERY_FRAME, "-sn", *options, self.folder / name
        )
        return self.folder / name


def yunet(model):
    detector = cv2.FaceDetectorYN.create(str(model), "", (640, 640))

    def detect(frame):
        scale = 640 / max(frame.shape[:2])
        small = cv2.resize(frame, None, fx=scale, fy=scale)
        detector.setInputSize(small.shape[1::-1])
        faces = detector.detect(small)[1]
        return [] if faces is None else faces[:, :4].tolist()

    return detect


def haar():
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml")
    return lambda frame: [box.tolist() for box in cascade.detectMultiScale(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY))]
