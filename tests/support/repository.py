"""A real git repository in the bench's workspace."""

import subprocess

POEM = "".join(f"line {number}\n" for number in range(20))


def git(folder, *arguments):
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.rstrip("\n")


def commit(folder, files, message="Change"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--", *files)
    git(folder, "commit", "-qm", message)


def make_repository(folder):
    git(folder, "init", "-q", "-b", "main")
    commit(folder, {"poem.txt": POEM, "notes.txt": "notes\n", ".gitignore": "build/\n"}, "Begin")
    return folder
