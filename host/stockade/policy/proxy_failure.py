"""What the proxy answers when it will not, or cannot, pass a request on."""


class Failure(Exception):
    """An HTTP error from the proxy. The sandbox reads its text, so that never quotes a request or a reply."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status, self.text = status, text


class RefusedRequest(Failure):
    """A request to an allowed host that a method or path rule does not allow."""

    def __init__(self, subject: str, text: str) -> None:
        super().__init__(403, text)
        self.subject = subject
