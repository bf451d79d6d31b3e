"""Opens a watermark image, or says what is wrong with it."""

from pathlib import Path
from typing import IO

from PIL import Image

from wholecut.errors import Refused

FORMATS = ("PNG", "JPEG", "WEBP")
MAX_BYTES = 20_000_000
MAX_PIXELS = 50_000_000


def open_image(file: Path | IO[bytes]) -> Image.Image:
    """Reads only the header, so an image that would decompress to gigabytes costs nothing."""
    too_large = Refused("watermark_too_large", f"The watermark has more than {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        image = Image.open(file, formats=FORMATS)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError):
        raise Refused("watermark_unreadable", "The watermark is not a PNG, JPEG or WebP image.") from None
    if image.width * image.height > MAX_PIXELS:
        raise too_large
    return image
