"""Runs generated lines in real bash, where the only programs are harmless decoys, and compares."""

import random
import shutil
import subprocess

import pytest

from stockade.policy.shell import judge

BASH = shutil.which("bash")
pytestmark = pytest.mark.skipif(not BASH, reason="needs bash")

COMMANDS = [
    *["ok", "ok a", "ok 'a b' \"c\"", "ok $v", "ok 2>&1", "ok # c"] * 3,
    *(
        "bad x",
        "b\\ad x",
        "'b'\"ad\" x",
        "$'\\x62ad' x",
        "bad $v",
        "$n x",
        "bad {x,y}",
        "ba\\\nd x",
        "\\bad x",
    ),
    *("ok > made", "ok >&made", "ok $s", "v=x bad x", "bad >&2 x", "ok 'bad x'", "ok $((e))", "ok ${v:e}"),
]
FORMS = [
    *("@; @", "@ && @", "@ || @", "@ | @", "@\n@", "(@)", "{ @; }", "! @", "time @", "command @", "eval '@'"),
    *(
        "ok $(@)",
        'ok "$(@)"',
        "ok `@`",
        'ok "`@`"',
        "ok '$(@)'",
        'ok "\\$(@)"',
        "ok ${u:-$(@)}",
        "ok \"${u:-'`@`'}\"",
    ),
    *("ok <<E\n$(@)\nE", "ok <<E\n`@`\nE", "ok <<'E'\n@\nE\n@", "ok <<-E\n\t$(@)\n\tE", "ok <<E && @\nE\n@"),
    *("ok <<< $(@)", "ok # @", "ok \\\n@", "ok a#; @", "if @; then @; fi", "for i in 1; do @; done"),
    *("case a in a) @;; esac", "ok <(@)", "ok \"$(ok <<'E'\n@\nE\n)\""),
]
NOISE = [*"\\\n\t '\"`#$(){};&|<>!=-", "\\\n", "\\ ", "E", "\u00a0", "$'", "<<"]

# PATH is empty, so the functions are all that a line can run. Descriptor 9 closes once every child has ended.
DRIVER = r"""
ok() { :; }
bad() { printf '%s\n' "$index bad $*" >&9; }
command_not_found_handle() { printf '%s\n' "$index other" >&9; }
v=x n=bad s='; bad x' e='a[$(bad x)]' PATH=$PWD/none index=0
while IFS= read -r -d '' line; do
    (cd $index && eval -- "$line") 9>&1 </dev/null >/dev/null 2>&1
    index=$((index + 1))
done
"""


def generate(rng):
    def build(depth):
        if not depth:
            return rng.choice(COMMANDS)
        first, *rest = rng.choice(FORMS).split("@")
        return first + "".join(build(rng.randrange(depth)) + part for part in rest)

    line = build(rng.randint(1, 3))
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        at = rng.randrange(len(line) + 1)
        line = line[:at] + rng.choice(NOISE) + line[at + rng.randrange(2) :]
    return line


def run_in_bash(lines, folder):
    """For each line: the calls other than `ok`, and the files made."""
    for index in range(len(lines)):
        (folder / str(index)).mkdir()
    script = "".join(f"{line}\0" for line in lines).encode()
    done = subprocess.run(
        [BASH, "--norc", "-c", DRIVER], input=script, cwd=folder, env={}, capture_output=True
    )
    calls = [[] for _ in lines]
    for index, _, call in (row.partition(" ") for row in done.stdout.decode(errors="replace").split("\n")):
        if index.isdigit() and call:
            calls[int(index)].append(call)
    return [(calls[index], list((folder / str(index)).iterdir())) for index in range(len(lines))]


def compare(seed, count, folder):
    rng = random.Random(seed)
    judged = [
        (line, judge(line, ["ok", "ok *"], ["bad x*"])) for line in (generate(rng) for _ in range(count))
    ]
    # A line that is denied or doubted is stopped whatever it does, so only a few run, as a control.
    passed = [(line, found) for line, found in judged if not found.denied_by and not found.doubt]
    stopped = [line for line, found in judged if found.denied_by][:20]
    effects = run_in_bash([line for line, _ in passed] + stopped, folder)
    wrong = [
        line
        for (line, found), (calls, files) in zip(passed, effects, strict=False)
        if any(call.startswith("bad x") for call in calls) or (found.allowed and (calls or files))
    ]
    return wrong, sum(found.allowed for _, found in passed), effects[len(passed) :]


def test_bash_runs_nothing_that_the_rules_did_not_see(tmp_path):
    wrong, allowed, control = compare(1, 2000, tmp_path)
    assert wrong == []
    assert allowed > 200
    assert any("bad x" in calls for calls, _ in control)
