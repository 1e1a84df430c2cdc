import base64

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import Refused
from stockade.config.paths import Paths
from stockade.frontends.cli.root import command
from stockade.packages.source import open_source
from stockade.policy.signatures import Signer, problem
from support.policy import Key
from support.registries import extension_files, write

HASH = f"sha256:{'a' * 64}"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return Key(folder / "team"), Key(folder / "stranger")


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "greeter", extension_files())
    return tmp_path / "greeter"


def hash_of(path):
    return CliRunner().invoke(command, ["policy", "hash", str(path)]).stdout.strip()


def opened(path):
    return open_source(str(path), Paths.locate())


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_a_signature_holds_only_for_its_key_hash_and_namespace(tmp_path, keys, kind):
    key = Key(tmp_path / "key", kind)
    signers = [Signer.parse(keys[0].public), Signer.parse(key.public)]
    assert problem(key.sign(HASH), HASH, signers) is None
    assert problem(key.sign(HASH).replace("\n", "\r\n"), HASH, signers) is None
    assert "has changed" in problem(key.sign(HASH), HASH[:-1] + "b", signers)
    assert "-n stockade" in problem(key.sign(HASH, "git"), HASH, signers)
    assert "not one of the team's keys" in problem(key.sign(HASH), HASH, signers[:1])


def test_a_signature_with_any_byte_changed_or_cut_is_refused(keys):
    signers, lines = [Signer.parse(keys[0].public)], keys[0].sign(HASH).splitlines()
    blob = base64.b64decode("".join(lines[1:-1]))

    @given(st.integers(0, len(blob) - 1), st.integers(1, 255), st.booleans())
    def check(at, flip, cut):
        damaged = blob[:at] + (b"" if cut else bytes([blob[at] ^ flip]) + blob[at + 1 :])
        assert problem(f"{lines[0]}\n{base64.b64encode(damaged).decode()}\n{lines[-1]}", HASH, signers)

    check()


def test_a_package_is_signed_from_inside_or_from_beside_the_policy(policy, keys, folder):
    held, content = policy.machine(f"signers = ['{keys[0].public}']"), hash_of(folder)
    with pytest.raises(Refused, match=f"not signed.*{content}"):
        held.check_source(opened(folder))
    (folder / "stockade.sig").write_text(keys[0].sign(content))
    held.check_source(opened(folder))

    (folder / "more.py").write_text("")
    with pytest.raises(Refused, match="has changed since it was signed"):
        held.check_source(opened(folder))
    content = hash_of(folder)
    write(policy.folder, {f"signatures/{content.removeprefix('sha256:')}.sig": keys[0].sign(content)})
    held.check_source(opened(folder))


def test_code_cannot_hide_from_the_hash_under_the_signatures_name(folder):
    before = hash_of(folder)
    write(folder, {"stockade.sig/code.py": ""})
    assert hash_of(folder) != before


def test_a_second_file_cannot_add_a_key(policy, keys, folder):
    (folder / "stockade.sig").write_text(keys[1].sign(hash_of(folder)))
    policy.extra(f"signers = ['{keys[1].public}']").check_source(opened(folder))
    with pytest.raises(Refused, match="not one of the team's keys"):
        policy.machine(f"signers = ['{keys[0].public}']").check_source(opened(folder))


def test_adding_a_signature_neither_lifts_a_ban_nor_breaks_a_pin(policy, folder):
    content = hash_of(folder)
    (folder / "stockade.sig").write_text("anything")
    with pytest.raises(Refused, match="bans the content"):
        policy.machine(f"banned = ['{content}']").check_source(opened(folder))
    held = policy.machine(f"required = [{{ source = '{folder}', hash = '{content}' }}]")
    held.check_source(opened(folder))
    (folder / "more.py").write_text("")
    with pytest.raises(Refused, match="pins"):
        held.check_source(opened(folder))


def test_a_ban_reaches_locked_npm_dependencies(policy, folder):
    held, key = policy.machine("banned = ['npm:@x/b@1.2.3']"), "node_modules/a/node_modules/@x/b"
    held.check_source(opened(folder).pinned({key: {"version": "1.2.4"}}))
    with pytest.raises(Refused, match="depends"):
        held.check_source(opened(folder).pinned({key: {"version": "1.2.3"}}))
