"""A repository's config as a sandbox sees it, and the changes that go back into the real file."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.policy.git_config import UNREADABLE, harmless, merge, parse, stand_in, tokens
from stockade.policy.git_syntax import entry_text, header_text

TOKEN, HEADER = "k3J9x2Qm7Lp4Vb8Zr1Tn", "eDp5N2s0UTl6MnBMOG1W"
PLAIN = '# mine\n[core]\n\tbare = false ; why\n[remote "origin"]\n\turl = https://git.test/a.git\n'
PLAIN += '\tfetch = +refs/heads/*:refs/remotes/origin/*\n[branch "main"]\n\tremote = origin\n'
REAL = PLAIN.replace("//git", f"//me:{TOKEN}@git")
REAL += f'[http "https://git.test/"]\n\textraheader = AUTHORIZATION: basic {HEADER}\n'
REAL += f'[url "https://{TOKEN}@git.test/"]\n\tinsteadOf = gh:\n# was https://me:{TOKEN}@old.test\n'


def configured(folder, text, *arguments):
    """The text after real git has changed it."""
    (file := folder / "config").write_text(text)
    subprocess.run(["git", "config", "-f", file, *arguments], check=True)
    return file.read_text()


def test_the_stand_in_has_no_token_and_a_config_without_one_is_unchanged():
    assert list(parse(stand_in(REAL))) == list(parse(PLAIN))
    assert TOKEN not in stand_in(REAL)
    assert tokens(REAL) == {TOKEN, HEADER}
    assert stand_in(PLAIN) == PLAIN
    assert merge(REAL, stand_in(REAL)).text == REAL


@pytest.mark.parametrize(
    "change",
    [
        ("branch.main.merge", "refs/heads/main"),
        ("branch.a/b.c.remote", "origin"),
        ("user.name", ' A "B" #c\\'),
        ("core.bare", "true"),
        ("remote.up.url", "git@host.test:a/b.git"),
        ("remote.up.url", "./other.git"),
        ("submodule.libs/x.url", "https://host.test/x"),
        ("submodule.x.update", "rebase"),
        ("--add", "remote.origin.fetch", "+refs/tags/*:refs/tags/*"),
        ("--rename-section", "branch.main", "branch.trunk"),
        ("--rename-section", "remote.origin", "remote.up"),
        ("--remove-section", "branch.main"),
    ],
)
def test_an_everyday_change_ends_as_it_would_in_the_real_file(tmp_path, change):
    merged = merge(REAL, configured(tmp_path, stand_in(REAL), *change))
    assert merged.risky == ()
    assert sorted(parse(merged.text)) == sorted(parse(configured(tmp_path, REAL, *change)))
    assert all(comment in merged.text for comment in ("# mine\n", " ; why\n", "# was https"))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((f"core.{key}", "x") for key in ("fsmonitor", "hookspath", "sshcommand", "pager", "worktree")),
        *((f"remote.origin.{key}", "x") for key in ("uploadpack", "pushurl", "proxy", "vcs", "mirror")),
        *(
            (key, "x")
            for key in ("include.path", "alias.st", "credential.helper", "filter.a.clean", "new.key")
        ),
        *(("remote.up.url", url) for url in ("ext::sh", "evil://x", "-oProxyCommand=x", "ssh://-oX/y")),
        ("remote.origin.url", "https://elsewhere.test/a.git"),
        ("branch.main.remote", "ext::sh"),
        *(("remote.up.url", path) for path in ("../x", "/x", "~/x", "file:///x", "a/../../x")),
        ("branch.main.pushremote", "a/../../x"),
        ("submodule.x.update", "!sh"),
        ("url.https://elsewhere.test/.insteadof", "https://git.test/"),
        ("http.proxy", "http://elsewhere.test"),
    ],
)
def test_a_change_that_runs_something_or_redirects_a_credential_needs_the_users_word(tmp_path, key, value):
    assert merge(REAL, configured(tmp_path, stand_in(REAL), "--", key, value)).risky == (key,)


def test_removing_a_remote_asks_only_if_its_token_would_be_lost(tmp_path):
    without = configured(tmp_path, PLAIN, "--remove-section", "remote.origin")
    assert merge(PLAIN, without).risky == ()
    assert merge(REAL, without).risky == ("remote.origin.url",)


def test_a_new_host_asks_if_git_would_send_it_the_users_header(tmp_path):
    header = [("http.extraheader", f"Authorization: basic {HEADER}")]
    for url, risky in (("https://other.test/x", ("remote.up.url",)), ("https://git.test/b.git", ())):
        assert (
            merge(PLAIN, configured(tmp_path, PLAIN, "remote.up.url", url), inherited=header).risky == risky
        )


def test_text_that_git_cannot_read_changes_nothing():
    merged = merge(REAL, stand_in(REAL) + '[user]\nname = "open\n[core]\nfsmonitor = x\n')
    assert (merged.text, merged.risky) == (REAL, (UNREADABLE,))


TRICKY = st.lists(st.sampled_from([*'a \n\r\t"\\#;]\v', "[core]", "fsmonitor=x"]), max_size=6).map("".join)


@given(TRICKY, TRICKY, st.sampled_from([REAL, PLAIN, "", "[user]", "[user]\r\nname = a\\", "[user] name=a"]))
def test_git_reads_nothing_from_an_allowed_change_but_what_was_judged(branch, name, real):
    added = f"\n{header_text(f'branch.b{branch}')}\nrebase\n[user]\n{entry_text('email', name)}\n"
    merged = merge(real, changed := stand_in(real) + added)
    if not merged.risky:
        listed = subprocess.check_output(["git", "config", "-z", "-l", "-f", "-"], input=merged.text.encode())
        entries = {entry.partition("\n")[::2] for entry in listed.decode().split("\0")[:-1]}
        assert {key for key, _ in entries} == {key for key, _ in (*parse(real), *parse(changed))}
        assert ("user.email", name) in entries


def test_harmless_global_settings_are_passed_on():
    passed = [
        ("alias.st", "status -s"),
        ("alias.up", "!git pull"),
        ("pull.rebase", "true"),
        ("user.name", "A"),
    ]
    kept_back = [
        ("alias.pub", f"push https://me:{TOKEN}@git.test/a"),
        *((key, "x") for key in ("credential.helper", "core.editor", "commit.gpgsign", "github.token")),
    ]
    assert harmless(kept_back + passed) == passed
