"""Face detectors. Each takes an 8-bit BGR image and returns boxes as fractions of it."""

from pathlib import Path
from typing import Literal

import cv2
from cv2.typing import MatLike

from wholecut.media.analysis import Box


class YuNet:
    name: Literal["yunet"] = "yunet"

    def __init__(self, model: Path) -> None:
        self._network = cv2.FaceDetectorYN.create(str(model), "", (320, 320), score_threshold=0.6)

    def detect(self, image: MatLike, t: float) -> list[Box]:
        self._network.setInputSize(image.shape[1::-1])
        faces = self._network.detect(image)[1]
        return [] if faces is None else [_box(image, t, *face[:4], face[-1]) for face in faces]


class Haar:
    name: Literal["haar"] = "haar"

    def __init__(self) -> None:
        self._cascade = cv2.CascadeClassifier(str(Path(cv2.__file__).parent / "data/haarcascade_frontalface_alt2.xml"))

    def detect(self, image: MatLike, t: float) -> list[Box]:
        faces, votes = self._cascade.detectMultiScale2(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), 1.15, 3)
        return [_box(image, t, *face, count / (count + 3)) for face, count in zip(faces, votes, strict=True)]


def _box(image: MatLike, t: float, *values: float) -> Box:
    height, width = image.shape[:2]
    x, y, w, h, score = (round(float(v / s), 4) for v, s in zip(values, (width, height, width, height, 1), strict=True))
    return Box(t=round(t, 3), x=x, y=y, w=w, h=h, score=score)
