"""Ranks texts by the words that they share with a query."""

import math
import re
from collections import Counter
from collections.abc import Sequence


def ranked(query: str, texts: Sequence[str]) -> list[int]:
    """The indexes of those that share any, the best first. A rare word counts for more."""
    wanted = _words(query)
    shared = [wanted & _words(text) for text in texts]
    frequency = Counter(word for words in shared for word in words)
    scores = [sum(math.log(1 + len(texts) / frequency[word]) for word in words) for words in shared]
    return sorted((index for index, score in enumerate(scores) if score), key=lambda index: -scores[index])


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") or word for word in re.findall(r"[^\W_]+", text.casefold())}
