"""`stockade doctor`: which promises each runner keeps on this machine."""

import json
from typing import TYPE_CHECKING, Any

import click

from stockade.base.errors import Refused
from stockade.base.runners import RUNNERS
from stockade.base.text import inert
from stockade.frontends.cli import options

if TYPE_CHECKING:
    from stockade.boundary.launch import Ability, Report

# What each promise needs of a runner. The host does the rest, the same way on all of them.
_PROMISES: dict[int, tuple[str, tuple["Ability", ...]]] = {
    1: ("No credentials", ("confinement",)),
    2: ("No settings", ("confinement",)),
    3: ("No ambient authority", ("confinement",)),
    4: ("No way round through the agent", ("confinement", "shared_folders", "protected_paths")),
    5: ("The user approves what really runs", ("confinement",)),
    6: ("Guards fail closed", ("confinement",)),
    7: ("No silent downgrade", ("confinement",)),
    8: ("Nothing is lost or left", ("confinement",)),
    9: ("The user's work is safe", ("confinement",)),
}
_FEATURES: dict["Ability", str] = {
    "private_loopback": "Servers on a private loopback",
    "own_tmp": "A /tmp of the sandbox's own",
    "limits": "Memory and process limits",
}


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@options.runner
def command(as_json: bool, runner: str | None) -> None:
    """Show which promises each runner keeps here, and how to fix the rest."""
    import anyio

    from stockade.boundary.launch.launcher import Launcher
    from stockade.config.load import load_settings
    from stockade.config.paths import Paths
    from stockade.config.team import read_ceiling

    settings, team = load_settings(Paths.locate()), read_ceiling()
    settings = settings.model_copy(update={"runner": runner or settings.runner})
    launcher = Launcher(settings, team)
    runners = [_describe(report) for report in anyio.run(launcher.reports)]
    forbidden = [name for name in RUNNERS if name not in launcher.allowed]
    usable = (
        each["name"] for each in runners if each["usable"] and settings.runner in ("auto", each["name"])
    )
    chosen = next(usable, None)
    if as_json:
        click.echo(
            json.dumps({"version": 1, "chosen": chosen, "runners": runners, "forbidden": forbidden}, indent=2)
        )
    else:
        for each in runners:
            click.echo(inert("\n".join(_lines(each))) + "\n")
        for name in forbidden:
            click.echo(f"{name}\n  NO   The team's policy forbids it.\n")
        if not team.allow_unprotected_workspace:
            click.echo("The team's policy lets bash run only on a runner that keeps promise 4.")
        if chosen:
            apart = (
                "" if "workspace" in RUNNERS[chosen] else " for extensions, and this machine for bash and git"
            )
            click.echo(f"stockade will use {chosen}{apart}.")
    if settings.runner in forbidden or not runners:
        subject = "every runner" if settings.runner == "auto" else f"the {settings.runner} runner"
        raise Refused(f"The team's policy forbids {subject}. See `stockade policy explain`.")
    if not chosen:
        subject = "No runner works" if settings.runner == "auto" else f"The {settings.runner} runner fails"
        raise Refused(f"{subject} here, so extensions and bash cannot start. Apply a fix shown above.")


def _describe(report: "Report") -> dict[str, Any]:
    def verdict(title: str, needs: tuple["Ability", ...]) -> dict[str, Any]:
        findings = [report.findings[ability] for ability in needs]
        worst = next((finding for finding in findings if not finding.holds), findings[0])
        return {"title": title, "holds": worst.holds, "reason": worst.reason, "fix": worst.fix}

    return {
        "name": report.runner,
        "detail": report.detail,
        "usable": report.findings["confinement"].holds,
        "promises": [{"number": number, **verdict(*promise)} for number, promise in _PROMISES.items()],
        "features": [{"name": name, **verdict(title, (name,))} for name, title in _FEATURES.items()],
    }


def _lines(runner: dict[str, Any]) -> list[str]:
    lines = [f"{runner['name']} ({runner['detail']})" if runner["detail"] else runner["name"]]
    rows = [*runner["promises"], *runner["features"]]
    if not runner["usable"]:
        rows = [{**rows[0], "number": "", "title": "Cannot run here"}]
    for row in rows:
        label = f"{row.get('number', '')} {row['title']}".strip()
        lines.append(f"  yes  {label}" if row["holds"] else f"  NO   {label}: {row['reason']}")
    fixes = dict.fromkeys(row["fix"] for row in rows if not row["holds"] and row["fix"])
    return lines + [f"  Fix: {fix}" for fix in fixes]
