"""Which socket files count as a sandbox's own, where inode numbers can be longer than the kernel reports."""

import subprocess
import sys
import tempfile
from pathlib import Path

from support.runners import python, run, working

SERVE = """
import socket
def serve(name):
    server = socket.socket(socket.AF_UNIX)
    server.bind(name)
    server.listen()
    return server
"""
# No small filesystem has such numbers, so the kernel's answer is replaced with the one that it would give.
COLLIDE = """
import os
from stockade_runner.linux.supervisor import kernel, unix_servers
servers = serve("own"), serve("users")
files = dict(unix_servers._served_files())
own, users = (os.fstat(server.fileno()).st_ino for server in servers)
kernel.is_on_ext = lambda handle: False
for name, reported in (("own", files[own]), ("users", files[users])):
    unix_servers._served_files = lambda: [(own, reported)]
    print(unix_servers.is_served_here(os.open(name, os.O_PATH)))
"""
# The server is another process, which forbids tracing with PR_SET_DUMPABLE.
REACH = """
import ctypes, os
hear, say = os.pipe()
if not os.fork():
    server = serve("own")
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
    os.write(say, b".")
    os.close(1), os.close(2)
    server.accept()
    os._exit(0)
os.read(hear, 1)
socket.socket(socket.AF_UNIX).connect("own")
print("reached")
"""


async def test_a_socket_is_not_the_sandboxs_for_sharing_32_bits_of_its_inode_number(tmp_path):
    await working("bwrap")
    alone = "bwrap --unshare-user --unshare-net --unshare-pid --cap-add ALL --bind / / --proc /proc"
    command = [*alone.split(), sys.executable, "-c", SERVE + COLLIDE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr


async def test_a_program_reaches_its_own_socket_in_a_shared_folder_that_is_not_on_ext4():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        launch = python(SERVE + REACH, cwd=Path(name), write=(Path(name),))
        assert (await run(await working("bwrap"), launch)).output == "reached\n"
