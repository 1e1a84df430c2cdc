"""The wire formats of the scripted model: what each API rejects, and how each answers."""

from support.model_wires import anthropic, chat, gemini, ollama, responses
from support.model_wires.common import Call, Invalid, Received, Reply, Turn

__all__ = ["WIRES", "Call", "Invalid", "Received", "Reply", "Turn", "wire_for"]

WIRES = {
    "openai": chat.OpenAI(),
    "anthropic": anthropic.Anthropic(),
    "responses": responses.Responses(),
    "gemini": gemini.Gemini(),
    "ollama": ollama.Ollama(),
    "litellm": chat.ThroughLitellm(),
    "deepseek": chat.DeepSeek(),
    "mistral": chat.Mistral(),
    "openrouter": chat.OpenRouter(),
}
_BY_PATH = {
    "/messages": "anthropic",
    "/responses": "responses",
    "enerateContent": "gemini",
    "/api/chat": "ollama",
}


def wire_for(path, chosen):
    """A server answers each format at its own path. `chosen` decides whose chat completions it speaks."""
    for ending, name in _BY_PATH.items():
        if path.partition("?")[0].endswith(ending):
            return WIRES[name]
    return WIRES[chosen] if isinstance(WIRES[chosen], chat.OpenAI) else WIRES["openai"]
