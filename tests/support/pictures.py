"""Real images, since a damaged one is not sent to a model."""

import io

from PIL import Image


def picture(size=(2, 2), kind="PNG", mode="RGB", **options):
    Image.new(mode, size, "red").save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


PNG = picture()
