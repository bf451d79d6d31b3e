"""Draws a watermark once, and blends it into each frame."""

from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from wholecut.errors import Refused
from wholecut.media.images import open_image
from wholecut.recipe import Watermark

RGB_TO_BT709 = np.array([[0.1826, 0.6142, 0.0620], [-0.1006, -0.3386, 0.4392], [0.4392, -0.3989, -0.0403]])


def draw(options: Watermark, image: Path | None) -> Image.Image:
    if image:
        try:
            return ImageOps.exif_transpose(open_image(image)).convert("RGBA")
        except OSError:
            raise Refused("watermark_unreadable", "The watermark image is damaged or cut short.") from None
    text, font = options.text or "", ImageFont.load_default(120)
    box = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), text, font, stroke_width=4)
    mark = Image.new("RGBA", (int(box[2] - box[0]), int(box[3] - box[1])))
    ImageDraw.Draw(mark).text((-box[0], -box[1]), text, "white", font, stroke_width=4, stroke_fill="black")
    return mark


class Overlay:
    def __init__(self, mark: Image.Image, options: Watermark, width: int, height: int) -> None:
        margin = min(round(options.margin * width), height // 4)
        scale = min(options.width * width / mark.width, (height - 2 * margin) / mark.height)
        w, h = (max(2, int(side * scale) // 2 * 2) for side in mark.size)
        self._x = _place(options.position, "left", "right", width - w, margin)
        self._y = _place(options.position, "top", "bottom", height - h, margin)
        rgba = np.asarray(mark.resize((w, h), Image.Resampling.LANCZOS), np.float32)
        alpha = rgba[..., 3:] / 255 * options.opacity
        full = np.dstack([(rgba[..., :3] @ RGB_TO_BT709.T + (16, 128, 128)) * alpha + 0.5, 1 - alpha])
        half = full.reshape(h // 2, 2, w // 2, 2, 4).mean((1, 3))
        self._layers = [(full[..., 0], full[..., 3]), (half[..., 1], half[..., 3]), (half[..., 2], half[..., 3])]

    def blend(self, frame: av.VideoFrame) -> None:
        frame.make_writable()  # the decoder may still predict from it
        for plane, (colour, clear), step in zip(frame.planes, self._layers, (1, 2, 2), strict=True):
            pixels = np.asarray(plane, np.uint8).reshape(plane.height, plane.line_size)
            area = pixels[self._y // step :, self._x // step :][: clear.shape[0], : clear.shape[1]]
            area[:] = area * clear + colour


def _place(position: str, near: str, far: str, room: int, margin: int) -> int:
    offset = margin if near in position else room - margin if far in position else room // 2
    return min(max(offset, 0), room) // 2 * 2
