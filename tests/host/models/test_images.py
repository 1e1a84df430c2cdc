import io
import random

import pytest
from PIL import Image

from stockade.models import images
from stockade_protocol import pb
from support.model_calls import Recorder, ask, assistant, models_for, results, user
from support.model_server import ModelServer, Status, call
from support.pictures import PNG, picture


def block(data, mime_type="image/png"):
    return pb.Content(image=pb.Image(mime_type=mime_type, data=data))


def opened(data):
    return Image.open(io.BytesIO(data))


def received(request):
    return [opened(data) for turn in request.messages for _, data in turn.images]


async def test_a_tall_image_is_scaled_wherever_it_is_in_the_history(wire):
    tall, watcher = block(picture((120, 9000))), Recorder()
    with ModelServer(call("read"), "Tall.", wire=wire) as server:
        reply = await ask(server)
        await ask(server, user("Look", tall), reply, *results(reply, tall), watcher=watcher)
    assert [image.size for image in received(server.requests[1])] == [(27, 2000)] * 2
    assert not watcher.notices


def test_an_image_of_too_many_bytes_is_compressed():
    noise = Image.frombytes("RGBA", (1200, 1200), random.Random(1).randbytes(1200 * 1200 * 4))
    noise.save(file := io.BytesIO(), "PNG", compress_level=0)
    mime_type, data = images.fit(file.getvalue())
    assert len(data) <= images.MOST_BYTES < len(file.getvalue())
    assert (mime_type, opened(data).size) == ("image/jpeg", (1200, 1200))


@pytest.mark.parametrize(("kind", "mode"), [("GIF", "P"), ("WEBP", "RGBA"), ("PNG", "LA"), ("JPEG", "CMYK")])
def test_each_kind_of_image_becomes_a_png_or_jpeg_that_fits(kind, mode):
    mime_type, data = images.fit(picture((4000, 1), kind, mode))
    assert (opened(data).size, opened(data).get_format_mimetype()) == ((2000, 1), mime_type)
    assert mime_type == ("image/jpeg" if kind == "JPEG" else "image/png")


def test_a_scaled_photograph_stays_the_right_way_up():
    (exif := Image.Exif())[0x0112] = 6
    assert opened(images.fit(picture((4000, 20), "JPEG", exif=exif))[1]).size == (10, 2000)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("gpt-3.5-turbo", PNG, "this model does not take images"),
        ("gpt-4.1", PNG[:-20], "it is damaged"),
        ("gpt-4.1", picture((64, 64), "JPEG")[:-30], "it is damaged"),
        ("gpt-4.1", b"GIF89a\xff\xff\xff\xff\0\0\0,\0\0\0\0\xff\xff\xff\xff\0\2", "it has too many pixels"),
    ],
    ids=["text only", "cut PNG", "cut JPEG", "bomb"],
)
async def test_the_model_and_the_user_are_told_of_an_image_that_is_left_out(name, data, reason):
    watcher = Recorder()
    with ModelServer("Pardon?", name=name) as server:
        await ask(server, user("Look", block(data)), watcher=watcher)
    assert not received(server.requests[0])
    assert reason in server.requests[0].prompt
    assert [reason in notice for notice in watcher.notices] == [True]


async def test_an_image_that_an_unlisted_model_refuses_does_not_fail_every_later_request():
    history, watcher = [user("Look", block(PNG))], Recorder()
    with ModelServer(
        Status(500, "image input is not supported"), "Pardon?", "Fine.", name="home-made"
    ) as server:
        async with models_for(server) as models:
            await ask(server, *history, models=models, watcher=watcher)
            await ask(
                server, *history, assistant("Pardon?"), user("Never mind"), models=models, watcher=watcher
            )
    assert [len(received(request)) for request in server.requests] == [1, 0, 0]
    assert watcher.notices == ["openai/home-made: An image was left out, because this model refused it."]
