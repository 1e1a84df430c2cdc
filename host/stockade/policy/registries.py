"""The hosts that belong to one package registry, so that one question can cover an install."""

from stockade.policy.destination import Destination

# No host here also serves other people's sites or storage, which would make the answer wider than it looks.
_REGISTRIES = (
    ("pypi.org", "files.pythonhosted.org"),
    ("registry.npmjs.org", "registry.yarnpkg.com"),
    ("index.crates.io", "static.crates.io", "crates.io"),
    ("proxy.golang.org", "sum.golang.org"),
    ("repo.maven.apache.org", "repo1.maven.org"),
    ("plugins.gradle.org", "plugins-artifacts.gradle.org"),
    ("rubygems.org", "index.rubygems.org"),
    ("repo.packagist.org", "packagist.org"),
    ("api.nuget.org", "globalcdn.nuget.org"),
)


def with_its_registry(to: Destination) -> list[Destination]:
    """The destination, and after it the other hosts of its registry, if it is one's."""
    hosts = next((each for each in _REGISTRIES if to.host in each and to.port == 443), ())
    return [to, *(Destination(host, 443) for host in hosts if host != to.host)]
