"""The flags that extensions add to the command line."""

from collections.abc import Collection, Mapping, Sequence

from stockade.agent.environment import Feature
from stockade.base.content import to_json
from stockade.base.errors import UsageError
from stockade.base.text import did_you_mean, one_line
from stockade.extensions.extension import Extension
from stockade.extensions.loaded import Loaded
from stockade_protocol import pb


class UnknownFlag(UsageError):
    def __init__(self, flag: str, known: Collection[str]) -> None:
        hint = did_you_mean(flag, known) or " `stockade --help` lists stockade's own."
        super().__init__(f"Neither stockade nor a loaded extension has the option {one_line(flag)}.{hint}")
        self.flag, self.known = flag, known


def parse(words: Sequence[str], takes_value: Mapping[str, bool]) -> dict[str, str | bool]:
    """Both mappings are by name, with the dashes."""
    values: dict[str, str | bool] = {}
    rest = iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if not word.startswith("--"):
            raise UsageError(
                f"'{one_line(word)}' follows a flag that takes no value. A prompt goes after -p."
            )
        if flag not in takes_value:
            raise UnknownFlag(flag, takes_value)
        if equals and not takes_value[flag]:
            raise UsageError(f"{flag} takes no value. Give it alone, or leave it out.")
        if takes_value[flag] and not equals and (value := next(rest, "--")).startswith("--"):
            raise UsageError(f"{flag} needs a value, as in {flag}=VALUE.")
        values[flag] = value if takes_value[flag] else True
    return values


class ExtensionFlags(Feature):
    """The host's own flags never get here, so no extension can shadow or read one."""

    def __init__(self, extensions: Loaded, words: Sequence[str]) -> None:
        self._extensions, self._words = extensions, words
        # By extension and name. One that registers a name later cannot read another's value with it.
        self._values: dict[tuple[str, str], str | bool] = {}

    async def start(self) -> None:
        registered = list(self._extensions.registered("flag"))
        takes_value = {f"--{spec.name}": spec.takes_value for _, _, spec in reversed(registered)}
        given = parse(self._words, takes_value)
        for extension, _, spec in registered:
            if f"--{spec.name}" in given:
                self._values[extension.name, spec.name] = given[f"--{spec.name}"]

    def value(self, extension: Extension, name: str) -> pb.Json:
        specs = {spec.name: spec for _, spec in extension.registry.granted("flag", extension.grants)}
        if name not in specs:
            raise UsageError(
                f"{extension.name} has no flag {one_line(name)}.{did_you_mean(name[:80], specs)}"
            )
        if (extension.name, name) in self._values:
            return to_json(self._values[extension.name, name])
        default: pb.Json = specs[name].default_value
        return default if default.text else to_json(None if specs[name].takes_value else False)
