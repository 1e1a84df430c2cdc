"""What the tests of the protocol front ends share."""

import base64
import json

from support.host import PREAMBLE
from support.pictures import PNG

PNG_BASE64 = base64.b64encode(PNG).decode()
# An extension that starts with this needs the user's word before it runs.
NEEDS_A_GRANT = f"""\
# /// script
# [tool.stockade]
# capabilities = ["tools", "ui", "commands", "tools:rewrite", "session:write"]
# ///
{PREAMBLE}"""


class LineClient:
    """Talks JSON Lines with a process. Any other output fails the test."""

    def __init__(self, process):
        self.process, self.seen = process, []

    def write(self, line):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def send(self, type, **fields):
        self.write(json.dumps({"type": type, **fields}))

    def until(self, **fields):
        """The next record that has these fields."""
        while line := self.process.stdout.readline():
            assert line.isascii()
            self.seen.append(record := json.loads(line))
            if record.items() >= fields.items():
                return record
        raise AssertionError(f"no record had {fields}: {self.seen[-3:]}\n{self.process.stderr.read()}")

    def ask(self, type, **fields):
        self.send(type, id=(number := len(self.seen)), **fields)
        return self.until(type="response", id=number, command=type)

    def data(self, type, **fields):
        response = self.ask(type, **fields)
        assert response["success"], response
        return response.get("data")

    def all(self, type):
        return [record for record in self.seen if record.get("type") == type]
