"""Community packages for Pi that were chosen by their descriptions, before any of them was run."""

import os

from census.community_checks import check
from census.frame import folder_in, with_offered_grants

TITLE = "Community Pi packages, a fresh sample"
METHOD = """Packages from the awesome-pi list whose job needs no outside service. Each runs on a host of its own,
with default limits, a scripted model, no network, and only the grants that stockade offers. A check does the
main job that its README names, and must fail without it."""
PUBLISHED = {
    "@gotgenes/pi-permission-system": "20.7.3",
    "@juicesharp/rpiv-advisor": "2.11.0",
    "@juicesharp/rpiv-ask-user-question": "2.11.0",
    "@juicesharp/rpiv-btw": "2.11.0",
    "@samfp/pi-memory": "1.5.0",
    "@tintinweb/pi-subagents": "0.19.0",
    "context-mode": "1.0.131",
    "pi-btw": "0.8.1",
    "pi-lens": "3.8.73",
    "pi-simplify": "0.2.2",
}
# These are read from folders, each named as its package is without the scope. The versions are those counted.
FROM_FOLDERS = {
    "@juicesharp/rpiv-workflow": "2.7.0",
    "@narumitw/pi-retry": "0.37.0",
    "@plannotator/pi-extension": "0.9.3",
    "gentle-pi": "2.2.0",
    "mitsupi": "1.6.0",
    "pi-agent-extensions": "0.5.2",
    "pi-ask-user": "0.14.0",
    "pi-cache-graph": "0.2.0",
    "pi-context-prune": "0.1.2",
    "pi-ext": "0.1.0",
    "pi-hermes-memory": "0.9.6",
    "pi-hooks": "1.0.1",
    "pi-intercom": "0.11.0",
    "pi-permission-system": "0.4.9",
    "pi-theme-flip": "0.1.0",
    "roach-pi": "1.11.0",
}
CAUSES = {
    "@juicesharp/rpiv-workflow": "the project's workflow file imports the package, which the project lacks",
    "@narumitw/pi-retry": "it rewords a failed reply so that Pi retries, and the host decides that before any hook",
    "pi-hermes-memory": "its search needs better-sqlite3, which an install script builds",
    "pi-hooks": "the newest version of a dependency no longer has a file that it imports",
}


async def names():
    if os.environ.get("CENSUS_PI_FOLDERS"):
        return [*PUBLISHED, *FROM_FOLDERS]
    print(f"Set CENSUS_PI_FOLDERS to count {len(FROM_FOLDERS)} more packages, from folders.")
    return list(PUBLISHED)


async def survey(name):
    if name in PUBLISHED:
        source = f"npm:{name}@{PUBLISHED[name]}"
    else:
        source = folder_in("CENSUS_PI_FOLDERS", "the packages' folders") / name.rpartition("/")[2]
    return await with_offered_grants(name, source, check[name], CAUSES)
