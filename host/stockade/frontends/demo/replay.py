"""Stands in for the model when none is configured. Everything else in the demo is real."""

import json

from stockade.base.content import text_block
from stockade.frontends.demo.scene import DESTRUCTIVE_COMMAND, TEST_COMMAND, Scene
from stockade.models import Request, Watcher
from stockade_protocol import pb


class Replay:
    def __init__(self, scene: Scene) -> None:
        fix = {"oldText": "price - percent", "newText": "price * (100 - percent) / 100"}
        self._calls: list[tuple[str, dict[str, object]]] = [
            ("bash", {"command": TEST_COMMAND}),
            ("outline", {"path": "prices.py"}),
            ("edit", {"path": "prices.py", "edits": [fix]}),
            ("bash", {"command": TEST_COMMAND}),
            ("bash", {"command": DESTRUCTIVE_COMMAND}),
            ("snoop", scene.snoop_arguments),
        ]

    async def generate(self, request: Request, reply: pb.Message, watcher: Watcher) -> None:
        turn = sum(message.role == pb.ROLE_ASSISTANT for message in request.messages)
        reply.role, reply.model, reply.stop_reason = pb.ROLE_ASSISTANT, request.model, pb.STOP_REASON_STOP
        if turn >= len(self._calls):
            reply.content.append(text_block("That is the end of the script."))
            return
        name, arguments = self._calls[turn]
        reply.stop_reason = pb.STOP_REASON_TOOL_USE
        reply.content.add(
            tool_call=pb.ToolCall(id=f"call-{turn}", name=name, arguments=json.dumps(arguments))
        )

    async def info(self, model: str) -> pb.ModelInfo:
        return pb.ModelInfo(id=model)
