"""A user who gives prepared answers."""

import anyio.lowlevel

from stockade.base.questions import Answer


class Answers:
    interactive = True

    def __init__(self, *answers):
        self.answers = [Answer(answer) if isinstance(answer, str) else answer for answer in answers]
        self.questions = []

    async def ask(self, question):
        self.questions.append(question)
        await anyio.lowlevel.checkpoint()
        return self.answers.pop(0)
