"""Runs generated lines in real bash, where the only programs are harmless, and compares.

FUZZ_ROUNDS sets how many, in fours, and FUZZ_SEED which.
"""

import os
import random
import shutil
import subprocess

import pytest

from stockade.policy.shell import judge

ROUNDS, SEED = int(os.environ.get("FUZZ_ROUNDS", 500)), int(os.environ.get("FUZZ_SEED", 1))
# Real ones, which can only start a stand-in. No line has a slash, so none can name another program.
WRAPPERS = ("bash", "sh", "env", "find", "nice", "timeout", "xargs")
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
    *(
        "ok x | xargs bad",
        "xargs -I{} bad {} <<< x",
        "find . -exec ok {} \\; -exec bad x \\;",
        "env -- bad x",
    ),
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
    *("env @", "env A=1 -u B @", "nice -n 1 @", "timeout 60 @", "xargs @", "find . -exec @ \\;", "exec @"),
    *("sh -c '@'", 'bash -c "@"', "bash -ec '@' ok", "A=$(@) ok", "[ -n a ] && @", "time -p @"),
    *("case a in a) @;; esac", "ok <(@)", "ok \"$(ok <<'E'\n@\nE\n)\""),
]
NOISE = [*"\\\n\t '\"`#$(){};&|<>!=-", "\\\n", "\\ ", "E", "\u00a0", "$'", "<<"]

# Descriptor 9 closes once every child has ended.
DRIVER = r"""
ok() { :; }
command_not_found_handle() { printf '%s\n' "$index other" >&9; }
export v=x n=bad s='; bad x' e='a[$(bad x)]' PATH=$PWD/programs index=0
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
    for name in ("programs", *range(len(lines))):
        (folder / str(name)).mkdir()
    for name in WRAPPERS:
        (folder / "programs" / name).symlink_to(shutil.which(name))
    for name, body in {"ok": ":", "bad": 'printf "%s\\n" "$index bad $*" >&9'}.items():
        (folder / "programs" / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / "programs" / name).chmod(0o700)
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
    # A line that is denied or doubted is stopped whatever it does, so it need not run.
    passed = [(line, found) for line, found in judged if not found.denied_by and not found.doubt]
    controls = ["bad x", "env nice sh -c 'bad x'", "ok | xargs bad x", "find . -exec bad x \\;"]
    effects = run_in_bash([line for line, _ in passed] + controls, folder)
    wrong = [
        line
        for (line, found), (calls, files) in zip(passed, effects, strict=False)
        if any(call.startswith("bad x") for call in calls) or (found.allowed and (calls or files))
    ]
    return wrong, sum(found.allowed for _, found in passed), effects[len(passed) :]


def test_bash_runs_nothing_that_the_rules_did_not_see(tmp_path):
    wrong, allowed, control = compare(SEED, 4 * ROUNDS, tmp_path)
    assert wrong == []
    assert allowed > ROUNDS // 4
    assert all("bad x" in calls for calls, _ in control)
