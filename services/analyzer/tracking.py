"""Joins detections into tracks."""

from bisect import bisect_right

from wholecut.media.analysis import Box, Face

MAX_GAP_S = 1.0
MIN_OVERLAP = 0.2


def track(samples: list[list[Box]], cuts: list[float]) -> list[Face]:
    tracks: list[list[Box]] = []
    for boxes in samples:
        for box in boxes:
            live = [
                boxes
                for boxes in tracks
                if 0 < box.t - boxes[-1].t <= MAX_GAP_S and bisect_right(cuts, box.t) == bisect_right(cuts, boxes[-1].t)
            ]
            best = max(live, key=lambda boxes: _overlap(boxes[-1], box), default=None)
            if best and _overlap(best[-1], box) >= MIN_OVERLAP:
                best.append(box)
            else:
                tracks.append([box])
    return [Face(id=n, start=boxes[0].t, end=boxes[-1].t, boxes=boxes) for n, boxes in enumerate(tracks, 1)]


def _overlap(a: Box, b: Box) -> float:
    width = max(0, min(a.x + a.w, b.x + b.w) - max(a.x, b.x))
    height = max(0, min(a.y + a.h, b.y + b.h) - max(a.y, b.y))
    return width * height / (a.w * a.h + b.w * b.h - width * height)
