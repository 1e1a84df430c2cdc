"""What the proxy answers when it will not, or cannot, pass a request on."""


class Failure(Exception):
    """The client reads the text, so it never quotes what a server sent or what was sent to one."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status, self.text = status, text
