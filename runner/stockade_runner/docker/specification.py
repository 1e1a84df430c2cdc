"""What the engine is asked to create for a launch, and what its first process is asked to start."""

import os
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from stockade_runner.container import contents
from stockade_runner.container.guest import frames
from stockade_runner.container.link import BOOTSTRAP
from stockade_runner.container.order import GUEST_BYTES, order
from stockade_runner.container.places import OURS, ROOTS_HOME, RUN, TEMP, needs_roots_home
from stockade_runner.docker import seccomp
from stockade_runner.docker.layout import SHARED, Mount
from stockade_runner.launch import Launch
from stockade_runner.scratch import give_folder

_ACCESS = {"private": "write", "code": "read"}


@dataclass(frozen=True)
class Specification:
    """Describes the container for one launch: its configuration, its volumes' content and its process."""

    launch: Launch
    mounts: list[Mount]
    user: tuple[int, int]

    @property
    def hides_files(self) -> bool:
        return any(mount.kind == "hidden" and not mount.source.is_dir() for mount in self._attached)

    @property
    def sockets(self) -> dict[str, Path]:
        referee = {frames.REFEREE: self.launch.referee / "socket"} if self.launch.referee else {}
        return {**self.launch.sockets, **referee}

    def hand_over(self) -> None:
        """Gives the container's user those of its own folders that are kept on this machine."""
        if self.launch.temporary and os.getuid() == 0:
            for folder in (self.launch.temporary, *self.launch.private):
                give_folder(folder, *self.user)

    @property
    def _attached(self) -> list[Mount]:
        """The mounts that the engine must make.

        A hidden part of `code` needs none, as it is never copied in.
        """
        return [mount for mount in self.mounts if mount.kind != "hidden" or self._outer(mount) != "code"]

    def _outer(self, inner: Mount) -> str | None:
        outer = [mount.kind for mount in self.mounts if mount.target in inner.target.parents]
        return outer[-1] if outer else None

    def container(
        self,
        *,
        image: str,
        labels: dict[str, str],
        temp: str,
        beside: str | None,
        runtime: str | None,
        mask: Path,
    ) -> dict[str, Any]:
        """Returns the configuration from which the engine creates the container.

        `temp` names the sandbox's temporary volume, and `beside` a container whose network to join. `mask` is
        an unreadable file, which is mounted over each hidden file.
        """
        driver = {
            "Name": "local",
            "Options": {"type": "tmpfs", "device": "tmpfs", "o": "mode=1777,nosuid,nodev"},
        }
        # A launch that names its temporary folder has the host read it, and its private folders too.
        local = self.launch.temporary
        mounts = [_volume(OURS)]
        mounts.append(
            _bind(local, TEMP, True) if local else _volume(TEMP, temp, Labels=labels, DriverConfig=driver)
        )
        tmpfs = {str(RUN): "mode=1777,size=1m"}
        targets = [mount.target for mount in self.mounts]
        if needs_roots_home(targets):
            mounts.append(_volume(ROOTS_HOME))
        if Path("/tmp") in targets:
            pass
        elif any(target.is_relative_to("/tmp") for target in targets):
            # This launch gets a /tmp of its own. In the shared one, another launch could replace the mount
            # point with a symlink.
            tmpfs["/tmp"] = "mode=1777,exec"
        else:
            mounts.append(_bind(local, Path("/tmp"), True) if local else _volume(Path("/tmp"), temp))
        for index, mount in enumerate(self._attached):
            if mount.kind in SHARED or (mount.kind == "private" and local):
                mounts.append(_bind(mount.source, mount.target, mount.kind != "read"))
            elif mount.kind == "private":
                name, label = contents.private_volume(mount.source), {"stockade.private": str(mount.source)}
                mounts += [
                    _volume(target, name, Labels=label) for target in (mount.target, OURS / str(index))
                ]
            elif mount.kind == "code":
                mounts.append(_volume(self._code_volume(mount)))
            elif mount.source.is_dir():
                tmpfs[str(mount.target)] = "ro,mode=111,size=64k"
            else:
                mounts.append(_bind(self.launch.stand_ins.get(mount.source, mask), mount.target, False))
        limits = self.launch.limits
        memory = limits.memory_bytes + GUEST_BYTES if limits.memory_bytes else 0
        return {
            "Image": image,
            "Labels": labels,
            "Entrypoint": ["python3", "-I", "-S", "-X", "utf8", "-c", BOOTSTRAP],
            "Cmd": [],
            "WorkingDir": "/",
            "User": "{}:{}".format(*self.user),
            "Healthcheck": {"Test": ["NONE"]},
            # Standard input closes with the one connection to it, and that ends the container.
            **dict.fromkeys(("OpenStdin", "StdinOnce", "AttachStdin", "AttachStdout", "AttachStderr"), True),
            "HostConfig": {
                "AutoRemove": True,
                "Init": False,
                "Runtime": runtime or "",
                "NetworkMode": f"container:{beside}" if beside else "none",
                "IpcMode": "private",
                "ReadonlyRootfs": True,
                "CapDrop": ["ALL"],
                "SecurityOpt": ["no-new-privileges", f"seccomp={seccomp.profile()}"],
                # The container's output carries the user's conversations, so the engine must not log it.
                "LogConfig": {"Type": "none"},
                "Memory": memory,
                "MemorySwap": memory,
                "PidsLimit": limits.processes + 1 if limits.processes else None,
                "Mounts": list({mount["Target"]: mount for mount in mounts}.values()),
                "Tmpfs": tmpfs,
            },
        }

    def _code_volume(self, mount: Mount) -> Path:
        """Returns where to mount the volume for some code.

        A volume is a folder, so for a single file it takes the place of the file's parent.
        """
        return mount.target if mount.source.is_dir() else mount.target.parent

    def archives(self) -> list[tuple[Path, bytes]]:
        """Returns each archive to unpack in the running container, with the folder to unpack it in."""
        others = {mount.source for mount in self.mounts}
        archives = []
        for index, mount in enumerate(self._attached):
            if mount.kind == "private" and not self.launch.temporary:
                # An archive cannot set the owner of the folder that it is unpacked in, only of one below.
                archives.append((OURS, contents.owned_folder(str(index), *self.user)))
            elif mount.kind == "code":
                volume = self._code_volume(mount)
                name = str(mount.target.relative_to(volume))
                archives.append((volume, contents.code(mount.source, name, others)))
        return archives

    def process(self) -> dict[str, Any]:
        """Returns what the guest needs in order to check the container and start the launch's program."""
        launch = self.launch
        shared = [mount for mount in self.mounts if mount.kind in SHARED]
        private = [TEMP, RUN, Path("/tmp"), Path("/dev/shm")]
        private += [mount.target for mount in self.mounts if mount.kind == "private"]
        return {
            **order(launch, self.sockets),
            "shares": bool(shared),
            "names": self._names(),
            "private": [str(path) for path in set(private) - {mount.target for mount in shared}],
            "mounts": {
                str(mount.target): mount.above and str(mount.above)
                for mount in self._attached
                if mount.kind in (*SHARED, "hidden")
            },
        }

    def _names(self) -> dict[str, Any] | None:
        """Returns the rules and the code with which the guest judges files by name, if it must."""
        launch, rules = self.launch, self.rules()
        if not rules["shared"] or not (launch.hidden_names or launch.frozen_names or launch.referee):
            return None
        return {"plan": rules, "sources": _supervisor()}

    def rules(self) -> dict[str, Any]:
        """Returns the fields of a `LaunchPlan` that say what may be done with each shared path."""
        launch = self.launch
        roots = {mount.target for mount in self.mounts if mount.kind in SHARED}
        own = {path.resolve() for path in (*launch.code, *launch.private)}
        inside = [
            mount for mount in self.mounts if not roots.isdisjoint((mount.target, *mount.target.parents))
        ]
        stand_ins = {
            str(mount.target): os.fsdecode(launch.stand_ins[mount.source].read_bytes())
            for mount in inside
            if mount.source in launch.stand_ins
        }
        rules = {str(mount.target): _ACCESS.get(mount.kind, mount.kind) for mount in inside}
        return {
            "shared": {
                str(mount.target): own.isdisjoint((mount.source, *mount.source.parents)) for mount in inside
            },
            # The referee must be asked about a stand-in, which looks like a read-only file.
            "rules": rules | dict.fromkeys(stand_ins if launch.referee else (), "read"),
            "unhidden": {str(path): time for path, time in launch.unhidden.items()},
            "stand_ins": stand_ins,
            "hidden_names": launch.hidden_names,
            "frozen_names": launch.frozen_names,
        }


@cache
def _supervisor() -> dict[str, str]:
    folder = files("stockade_runner") / "linux" / "supervisor"
    modules = (each for each in folder.iterdir() if each.name.endswith(".py"))
    return {each.name.removesuffix(".py"): each.read_text("utf-8") for each in modules}


def _volume(target: Path, name: str = "", **options: object) -> dict[str, Any]:
    """Describes a volume's mount. A volume without a name is removed with its container."""
    return {
        "Type": "volume",
        "Source": name,
        "Target": str(target),
        "VolumeOptions": {"NoCopy": True, **options},
    }


def _bind(source: Path, target: Path, writable: bool) -> dict[str, Any]:
    # Older engines would leave a mount below a read-only one writable.
    options = {"ReadOnly": not writable, "BindOptions": {"NonRecursive": True}}
    return {"Type": "bind", "Source": str(source), "Target": str(target), **options}
