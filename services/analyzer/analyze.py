"""The analyzer's work."""

import cv2

from services.analyzer.detectors import Haar, YuNet
from services.analyzer.model import find_yunet
from services.analyzer.tracking import track
from wholecut.errors import Refused
from wholecut.media.analysis import Analysis, Box
from wholecut.media.mezzanine import Mezzanine, decode, seconds
from wholecut.media.redaction import Area, Covers, Part, RedactionPlan
from wholecut.saga.events import AnalysisCompleted, Note, TranscodingCompleted
from wholecut.saga.job import Job

SAMPLE_EVERY_S = 0.2
DETECT_AT = 640
CUT_DIFFERENCE = 30
NO_YUNET = Note(
    code="basic_face_detector", message="The YuNet model is not installed, so a Haar cascade found the faces."
)


def analyze(transcoded: TranscodingCompleted, job: Job) -> AnalysisCompleted:
    redact = transcoded.brief.recipe.redact_faces
    mezzanine = job.load(transcoded.mezzanine_key, Mezzanine)
    model = find_yunet(job.settings.model_dir)
    if redact and (redact.keep or not model):
        raise Refused("redaction_unavailable", "This server cannot redact faces.")
    parts = []
    detector = YuNet(model) if model else Haar()
    scale = min(1, DETECT_AT / max(mezzanine.width, mezzanine.height))
    width, height = round(mezzanine.width * scale), round(mezzanine.height * scale)
    samples, cuts, previous, due = [], [], None, 0.0
    for chunk in mezzanine.chunks:
        covers = Covers(frames={})
        for frame in decode(job.fetch(chunk.key), chunk):
            thumbnail = frame.to_ndarray(width=64, height=36, format="bgr24")
            if previous is not None and cv2.absdiff(thumbnail, previous).mean() > CUT_DIFFERENCE:
                cuts.append(round(frame.time, 3))
            previous = thumbnail
            if redact or frame.time >= due:
                due = frame.time + SAMPLE_EVERY_S - 0.01
                samples.append(
                    detector.detect(frame.to_ndarray(width=width, height=height, format="bgr24"), frame.time)
                )
            assert frame.pts is not None
            covers.frames[frame.pts] = [_area(box, mezzanine) for box in samples[-1]]
            job.progress(frame.time / seconds(mezzanine.end))
        if redact:
            parts.append(Part(start=chunk.start, key=job.save(f"covers/{chunk.start}.json", covers)))
    plan = RedactionPlan(parts=parts, contact_sheet_key=None)
    analysis = Analysis(detector=detector.name, faces=track(samples, cuts), scene_cuts=cuts)
    return AnalysisCompleted(
        order_id=transcoded.order_id,
        brief=transcoded.brief,
        mezzanine_key=transcoded.mezzanine_key,
        analysis_key=job.save("analysis.json", analysis),
        redaction_key=job.save("redaction.json", plan) if redact else None,
        video=transcoded.video,
        notes=transcoded.notes + ([] if model else [NO_YUNET]),
    )


def _area(box: Box, mezzanine: Mezzanine) -> Area:
    left, right = (int(min(max(box.x + box.w * k, 0), 1) * mezzanine.width) // 2 * 2 for k in (-0.3, 1.3))
    top, bottom = (int(min(max(box.y + box.h * k, 0), 1) * mezzanine.height) // 2 * 2 for k in (-0.3, 1.3))
    return left, top, right - left, bottom - top
