import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.policy.shell import judge

ALLOW = ["ls*", "pytest*", "tail*", "echo*", "cat*", "git status*", "git commit*", "cd *"]
DENY = ["rm -rf*", "git push --force*"]


@pytest.mark.parametrize(
    "line",
    [
        "pytest -q 2>&1 | tail",
        "cd src && pytest -x tests/test_a.py::test_b -k 'a or b' || echo failed; ls &",
        "ls > /dev/null 2>&1",
        "ls &>/dev/null",
        "cat < notes.txt",
        'echo "at $(ls) in $PWD ${HOME:-/} $((1 + 2))" `ls`',
        "cat <(ls a) <(ls b)",
        "ls *.py ~/x {a,b} 'é ü' \"a  b\"",
        "(cd a; ls) | tail -n 3",
        "ls \\\n  -la  # rm -rf /\nls",
        "for f in a b; do cat $f; done",
        "if ls a; then echo yes; else echo no; fi",
        "case $x in a) ls;; *) echo;; esac",
        "! ls",
        "git  'status'",
        "echo 'rm -rf / > x; $(rm)'",
        "git commit -m \"$(cat <<'EOF'\nDon't `rm -rf` $(it)\n\nBody.\nEOF\n)\"",
        "cat <<EOF | tail\n$HOME\nEOF",
    ],
)
def test_a_line_of_allowed_commands_is_allowed(line):
    assert judge(line, ALLOW, DENY).allowed


@pytest.mark.parametrize(
    "line",
    [
        "ls > file",
        "ls >> file",
        "ls 2> file",
        "ls >& file",
        "> file ls",
        "> file",
        "(ls) > file",
        "ls && ls | tail > file",
        "ls > /dev/null > file",
        "cat < /dev/tcp/host.invalid/1",
        "cat <<EOF > file\nx\nEOF",
        "ls; make",
        "ls & make",
        "ls\nmake",
        "ls\n\\make",
        "ls $(make)",
        "ls `make`",
        'ls "${x:-$(make)}"',
        "ls <(make)",
        "ls <<< $(make)",
        "cat <<EOF\n`make`\nEOF",
        "cat <<-EOF\n\t$(make)\n\tEOF",
        "cat <<EOF && make\nx\nEOF",
        "echo `echo \\`make\\``",
        "PATH=. ls",
        "LD_PRELOAD=x.so ls",
        "PATH=.; ls",
        "export PATH=.; ls",
        "for PATH in .; do ls; done",
        "ls_x=1 make",
        "ls/../make",
        "./ls",
        "ls() { echo; }; ls",
        "ls$x",
        "$x ls",
        "echo ${x@P}",
        "echo $(\\\n(ls))",
        'echo "\\\n`echo "\\$(make)"`"',
        "echo ${!x}",
        "echo $((x))",
        "echo ${a[x]}",
        "((x)); ls",
        "[[ $x -eq 1 ]] && ls",
        "env ls",
        "ls 'unclosed",
        "ls\r",
        "ls\0",
        "",
        None,
    ],
)
def test_an_allowed_command_carries_nothing_else_with_it(line):
    assert not judge(line, ALLOW, []).allowed


@pytest.mark.parametrize(
    ("rules", "allowed", "refused"),
    [
        (["ls* > out.txt"], "ls -l >out.txt", "ls > other > out.txt"),
        (["CI=* pytest*"], "CI=1 pytest -q", "CI=1 make pytest"),
        (["CI=*", "pytest*"], "CI=1 pytest -q", "CI=1 PATH=. pytest"),
        (["timeout * pytest*"], "timeout 5 pytest", "timeout 5 make pytest"),
        (["timeout*", "pytest*"], "timeout -s KILL 5 pytest", "timeout 5 make"),
        (["env*", "ls*"], "env ls", "env PATH=. ls"),
        (["xargs*", "ls*"], "ls | xargs -n1 ls", "ls | xargs make"),
        (["find*", "ls*"], r"find . -name '*.py' -exec ls {} \;", "find . -exec make {} +"),
        (["bash*", "ls*"], "bash -c 'ls | ls'", "bash -c 'ls; make'"),
        (["printf*"], "printf '%s' $x", "printf -v 'a[$(make)]' x"),
        (["printf*"], "printf 'a\\n'", "printf %n PATH"),
        (["[[ *"], "[[ -f a ]]", "[[ a -eq 1 ]]"),
        (["[ *", "ls"], '[ -f "$x" ] && ls', "[ -v 'a[$(make)]' ]"),
        (["./scripts/*"], "./scripts/test.sh a/b", "./scripts/../../x"),
        ([r"ls \*"], "ls *", "ls a"),
        (["*"], "A=1 ./x > y", "$x"),
    ],
)
def test_a_rule_allows_only_what_it_spells_out(rules, allowed, refused):
    assert judge(allowed, rules, []).allowed
    assert not judge(refused, rules, []).allowed


@pytest.mark.parametrize(
    "line",
    [
        "rm -rf x",
        "ls && rm   -rf x",
        "r\\m '-r'\"f\" x",
        "$'\\x72m' -rf x",
        "/bin/rm -rf x",
        "rm > /dev/null -rf x",
        "A=1 rm -rf $HOME",
        "sudo -u root env A=1 nice -n 5 rm -rf x",
        "sudo --unheard-of rm -rf x",
        "env -S 'rm -rf x'",
        "ls | xargs -0 rm -rf",
        "find . -exec rm -rf {} +",
        "bash -lc \"sh -c 'rm -rf x'\"",
        "eval 'rm -rf x'",
        "trap 'rm -rf x' EXIT",
        "uv run rm -rf x",
        "time command rm -rf x",
        "f() { rm -rf x; }",
        'echo "$(rm -rf x)"',
        "x=$(rm -rf x)",
        "cat <<EOF\n$(rm -rf x)\nEOF",
    ],
)
def test_deny_rules_see_through_quoting_paths_and_wrappers(line):
    assert judge(line, ["*"], DENY).denied_by == "rm -rf*"


@pytest.mark.parametrize(
    "line",
    [
        "$x -rf y",
        "rm $flags y",
        "rm -{r,x}f y",
        "/bin/r? -rf y",
        "r\\\nm -rf y",
        "git push $(cat flag)",
        "echo -rf y | xargs rm",
        "echo rm | xargs env",
        "echo rm | xargs -I{} {} -rf y",
        "cat script | sh",
        "bash <<< $x",
        "source <(cat script)",
        "source /dev/stdin < script",
        'eval "$x"',
        "RANDOM=$x",
    ],
)
def test_what_might_be_denied_is_doubted(line):
    assert judge(line, ["*"], DENY).doubt
    assert not judge(line, ["*"], DENY).allowed
    assert not judge(line, ["*"], []).doubt


@pytest.mark.parametrize(
    "line",
    [
        "set -euo pipefail; source .venv/bin/activate && export A=$PWD/x && make -j$(nproc) > log",
        "rm build/*.o",
        "git add $files && git push origin HEAD~1:main",
        "grep -r 'rm -rf' . | xargs wc -l",
        "while read -r line; do echo $line; done < list",
        "command -v rm",
        "bash scripts/test.sh $x",
        "~/bin/tool --flag $x",
        "python - <<'EOF'\nprint(`1`)\nEOF",
    ],
)
def test_daily_work_is_not_doubted(line):
    judgement = judge(line, [], DENY)
    assert (judgement.denied_by, judgement.doubt) == (None, "")


def test_deny_rules_can_name_redirections_and_pipelines():
    assert judge("ls >.bashrc", [], ["> .bashrc"]).denied_by
    assert judge("curl x  | sh", [], ["curl *| sh"]).denied_by


@pytest.mark.parametrize(
    ("line", "others"),
    [
        ("rm *.o", ["rm a.o", "rm -rf / .o", "rm '*.o'"]),
        ("make > log", ["make > other", "ls > log", "make >> log", "make '>' log"]),
        ("echo 'a > b'", ["echo a > b"]),
        ("A=1 make", ["A=2 make", "A=1 ls", "make"]),
        ("sudo make", ["sudo ls", "make"]),
        (r"grep a\\* b", [r"grep a\\x b"]),
    ],
)
def test_a_remembered_rule_matches_its_command_and_nothing_broader(line, others):
    rules = judge(line, [], []).needs
    assert judge(line, rules, []).allowed
    assert not [other for other in others if judge(other, rules, []).allowed]


def test_a_command_fed_by_a_here_document_is_not_remembered():
    assert not judge("python <<EOF\nprint(1)\nEOF", [], []).rememberable


@pytest.mark.parametrize(
    "line", ["ls " + "a" * 200_000, "$(" * 3000 + ")" * 3000, "ls;" * 5000, "env " * 500 + "ls"], ids=len
)
def test_a_line_past_the_limits_is_unresolved(line):
    assert judge(line, ["*"], []).unresolved


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"ab *\\'\"$>;|=/\n#(){}é", " > ", "env ", "$(a)", "<<"])).map("".join))
def test_any_line_is_judged_and_the_rules_it_needs_allow_it(line):
    needs = judge(line, [], ["b *"]).needs
    assert "*" not in needs
    assert not needs or judge(line, needs, []).allowed
