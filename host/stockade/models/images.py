"""Makes an image one that every provider takes. Only `rounds` imports this, when it first meets an image."""

import io
import warnings

from PIL import Image, ImageOps

# Anthropic's limit for a request with many images.
LONGEST_SIDE = 2000
# In base64 this is 4 MB, which is Groq's limit and the lowest of any provider.
MOST_BYTES = 3_000_000
_JPEG_QUALITY = 85
_READABLE = ("PNG", "JPEG", "GIF", "WEBP")
# Gemini refuses GIF, and xAI and llama.cpp refuse WebP.
_ACCEPTED_EVERYWHERE = {"PNG": "image/png", "JPEG": "image/jpeg"}

# Pillow would print its doubts about large or odd files over the terminal.
warnings.filterwarnings("ignore", module=r"PIL\b")


def fit(data: bytes) -> tuple[str, bytes]:
    """The MIME type and bytes to send. An image that fits already is unchanged. Raises ValueError."""
    try:
        with Image.open(io.BytesIO(data), formats=_READABLE) as image:
            small = max(image.size) <= LONGEST_SIDE and len(data) <= MOST_BYTES
            if small and image.format in _ACCEPTED_EVERYWHERE:
                # Either call raises for a damaged file. Checking a PNG is quicker than decoding it.
                (image.verify if image.format == "PNG" else image.load)()
                return _ACCEPTED_EVERYWHERE[image.format], data
            return _shrink(image)
    except Image.DecompressionBombError:
        raise ValueError("it has too many pixels") from None
    except (OSError, SyntaxError, ValueError, EOFError):
        raise ValueError("it is damaged, or is not a PNG, JPEG, GIF or WebP") from None


def _shrink(original: Image.Image) -> tuple[str, bytes]:
    photograph = original.format in ("JPEG", "MPO")
    # Saving drops the tag that says which way up a photograph is, so the pixels are turned instead.
    image = ImageOps.exif_transpose(original)
    if image.mode == "I;16":
        image = image.point(lambda value: value / 256)  # Converting would clip 16-bit grey to white.
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    if not photograph and len(data := _saved(image, "PNG")) <= MOST_BYTES:
        return "image/png", data
    opaque = Image.new("RGB", image.size, "white")
    opaque.paste(image, mask=image if image.mode == "RGBA" else None)
    while len(data := _saved(opaque, "JPEG")) > MOST_BYTES:
        opaque.thumbnail((max(opaque.size) * 3 // 4,) * 2, Image.Resampling.LANCZOS)
    return "image/jpeg", data


def _saved(image: Image.Image, kind: str) -> bytes:
    image.save(file := io.BytesIO(), kind, quality=_JPEG_QUALITY)
    return file.getvalue()
