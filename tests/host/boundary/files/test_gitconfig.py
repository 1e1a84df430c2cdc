import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.boundary.files.git import users_settings
from stockade.policy.git_syntax import parse
from support.tools import git, put, repository

HEADERS = st.sampled_from(["[core]\n", "[Core] ", '[a "B \\"c"]\r\n', "[a.B]\n", "; note\n[x]\n"])
PIECES = st.sampled_from(
    ["a", "é", " ", '" #;"', '""', "\\\n", "\\t", "\\\\", '\\"', "#", ";", "=", "[x]", '"']
)
ENTRIES = st.tuples(st.sampled_from(["hooksPath=", "\tk-1 = "]), st.lists(PIECES, max_size=6).map("".join))


@settings(max_examples=150)
@given(st.lists(st.tuples(HEADERS, ENTRIES), max_size=3))
def test_whatever_git_accepts_is_read_as_git_reads_it(sections):
    text = "".join(f"{header}{key}{value}\n" for header, (key, value) in sections)
    ours = list(parse(text))
    done = subprocess.run(["git", "config", "-z", "-l", "-f", "-"], input=text.encode(), capture_output=True)
    if done.returncode == 0:
        entries = (entry.partition("\n") for entry in done.stdout.decode().split("\0")[:-1])
        assert ours == [(key, value) for key, _, value in entries]


def test_identity_follows_the_conditions_of_includes(root):
    put(root.parent, {"work.cfg": "[user]\nemail = work@example.com\n"})
    git(root, "config", "--global", "includeIf.gitdir:~/work/.path", "work.cfg")
    for folder in (repository(root), repository(root.parent / "work/app")):
        assert dict(users_settings(folder))["user.email"] == git(folder, "config", "user.email").strip()
    assert users_settings(root) != users_settings(root.parent / "work/app")
