"""Lays out the watermark: the image, the text under it, and their place in the frame."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from services.watermarker.fonts import fonts
from services.watermarker.lettering import draw_text
from services.watermarker.logo import load_logo
from wholecut.recipe import Watermark

GAP = 0.04
"""Between image and text, as a fraction of the mark's width."""
CAPTION_HEIGHT = 0.25
"""The most that a line of text under an image may take, likewise. A short word would otherwise dwarf the image."""


@dataclass(frozen=True)
class Mark:
    """An RGBA image with its alpha premultiplied, and its top left corner in the frame."""

    image: Image.Image
    x: int
    y: int


def make_mark(options: Watermark, image: Path | None, font_dir: Path | None, width: int, height: int) -> Mark | None:
    """None if there is nothing to draw. A mark that would leave the frame is made smaller."""
    across = _alignment(options.position, "left", "right")
    down = _alignment(options.position, "top", "bottom")
    margin_x = round(options.margin * width)
    margin_y = min(margin_x, round(0.4 * height))
    room_x = width if across == 0.5 else width - margin_x
    room_y = height - 2 * margin_y
    room = (max(1, min(round(options.width * width), room_x)), max(1, room_y))

    parts = [_fitted(load_logo(image), room)] if image else []
    if options.text:
        caption_height = round(CAPTION_HEIGHT * room[0] * len(options.text.splitlines()))
        text_room = (room[0], max(1, min(caption_height, room[1]))) if image else room
        parts.append(_fitted(draw_text(options.text, fonts(font_dir), text_room, across), text_room))
    if not parts:
        return None
    mark = _stacked(parts, round(GAP * room[0]), across)
    if mark.height > room[1]:
        mark = _fitted(mark, room)
    x = margin_x + (width - 2 * margin_x - mark.width) * across
    y = margin_y + (height - 2 * margin_y - mark.height) * down
    return Mark(mark, round(x), round(y))


def _alignment(position: str, near: str, far: str) -> float:
    return 0 if near in position else 1 if far in position else 0.5


def _fitted(image: Image.Image, room: tuple[int, int]) -> Image.Image:
    scale = min(room[0] / image.width, room[1] / image.height)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    premultiplied = image if image.mode == "RGBa" else image.convert("RGBa")
    return premultiplied.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)


def _stacked(parts: list[Image.Image], gap: int, align: float) -> Image.Image:
    width = max(part.width for part in parts)
    stack = Image.new("RGBa", (width, sum(part.height + gap for part in parts) - gap))
    top = 0
    for part in parts:
        stack.paste(part, (round((width - part.width) * align), top))
        top += part.height + gap
    return stack
