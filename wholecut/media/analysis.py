"""The format of `analysis.json`: times in the published video, boxes as fractions of its frame."""

from typing import Literal

from pydantic import BaseModel


class Box(BaseModel):
    t: float
    x: float
    y: float
    w: float
    h: float
    score: float


class Face(BaseModel):
    id: int
    start: float
    end: float
    boxes: list[Box]


class Analysis(BaseModel):
    detector: Literal["yunet", "haar"]
    faces: list[Face]
    scene_cuts: list[float]
