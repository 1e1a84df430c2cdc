"""Turns text into vectors with an ONNX sentence model. Needs the `memory` extra; everything here blocks."""

from collections.abc import Sequence
from pathlib import Path

import numpy
import onnxruntime  # type: ignore[import-untyped]
import tokenizers

from stockade.base.errors import StockadeError
from stockade.base.text import one_line

_MAX_TOKENS = 256


class OnnxEmbedder:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # The texts are short, and more threads would spin while idle.
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer))
            self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        except Exception as error:  # both libraries raise plain exceptions
            raise StockadeError(f"{tokenizer.parent} holds no usable model: {one_line(str(error))}") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)

    def embed(self, text: str) -> bytes:
        """The mean of the tokens' vectors, at unit length."""
        encoded = self._tokenizer.encode(text)
        given = {
            "input_ids": encoded.ids,
            "attention_mask": encoded.attention_mask,
            "token_type_ids": encoded.type_ids,
        }
        inputs = {each.name: numpy.array([given[each.name]], "int64") for each in self._session.get_inputs()}
        output = self._session.run(None, inputs)[0]
        vector = output.reshape(-1, output.shape[-1]).mean(axis=0)
        return bytes((vector / (numpy.linalg.norm(vector) or 1)).astype("<f4").tobytes())

    def ranked(self, query: str, vectors: Sequence[bytes]) -> list[int]:
        """Their indexes, the nearest first."""
        matrix = numpy.frombuffer(b"".join(vectors), "<f4").reshape(len(vectors), -1)
        scores = matrix @ numpy.frombuffer(self.embed(query), "<f4")
        return [int(index) for index in numpy.argsort(-scores, kind="stable")]
