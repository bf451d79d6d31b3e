"""Decodes the watermark's image."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps

from wholecut.errors import Refused
from wholecut.media.images import DAMAGE, open_image


def load_logo(file: Path) -> Image.Image:
    """The picture as a viewer shows it: upright, in 8-bit sRGB with alpha. Of an animation, the first frame."""
    with open_image(file) as image:
        try:
            image.load()
        except DAMAGE:
            raise Refused("watermark_unreadable", "The watermark image is damaged or cut short.") from None
        # Viewers pass over malformed EXIF. Pillow raises all sorts for it, but first makes any turn that it can read.
        with suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        return _in_srgb(_from_16_bit_grey(image) if image.mode == "I;16" else image)


def _from_16_bit_grey(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips these to white, where it should scale."""
    values = np.asarray(image)
    grey = Image.fromarray((values >> 8).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _in_srgb(image: Image.Image) -> Image.Image:
    rgba = image.convert("RGBA")
    if profile := image.info.get("icc_profile"):
        # Viewers ignore a profile that is broken, or made for another kind of image.
        with suppress(ImageCms.PyCMSError):
            source = image if image.mode == "CMYK" else rgba
            converted = ImageCms.profileToProfile(
                source, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGBA"
            )
            assert converted
            converted.putalpha(rgba.getchannel("A"))
            return converted
    return rgba
