"""OpenRouter's sign-in, which needs no client id and ends in an ordinary key."""

from urllib.parse import urljoin

from stockade.base.errors import StockadeError
from stockade.boundary.oauth.http import Http, checked
from stockade.boundary.oauth.redirect import Visit, listening


async def sign_in(http: Http, visit: Visit, api: str) -> str:
    """Returns a new key. `api` is the address of the models."""
    checked(api)
    async with listening("/callback", host="localhost", state_in_path=True) as redirect:
        parameters = {"callback_url": redirect.uri, "key_label": "stockade"}
        await visit(redirect.address(urljoin(api, "/auth"), parameters), redirect)
    proof = {"code": redirect.code(), "code_verifier": redirect.verifier, "code_challenge_method": "S256"}
    reply = await http.request("POST", f"{api.rstrip('/')}/auth/keys", body=proof)
    if not reply.ok or not isinstance(key := reply.data.get("key"), str) or not key:
        raise StockadeError(f"No key was given. {reply.explain()}")
    return key
