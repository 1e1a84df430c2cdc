"""A remote server's address is checked when its manifest is read."""

import pytest

from support.registries import write


@pytest.mark.parametrize("host", ["api.test:99999", "api.test:https", "[::1", "a..test"])
async def test_an_address_that_cannot_be_dialled_is_named_in_the_error(bench, cli, host):
    manifest = f'name = "remote"\nruntime = "mcp"\nurl = "https://{host}/mcp"\n'
    folder = write(bench.folder / "remote", {"stockade.toml": manifest})
    assert "url: its host or port is not valid" in await cli("login", folder, status=2)
