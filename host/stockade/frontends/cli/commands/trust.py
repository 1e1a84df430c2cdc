import click


@click.command("trust")
@click.option("--revoke", is_flag=True, help="Stop trusting it.")
@click.option("--never", is_flag=True, help="Stop trusting it, and do not ask again.")
def command(revoke: bool, never: bool) -> None:
    """Trust this project's .stockade/ as it is now, until it changes."""
    from pathlib import Path

    from stockade.base.errors import UsageError
    from stockade.base.text import inert
    from stockade.boundary.audit.log import AuditLog
    from stockade.boundary.consent.trust import Trust
    from stockade.config.paths import Paths
    from stockade.packages.scope import Scope

    paths = Paths.locate()
    trust, audit = Trust(Path.cwd(), paths), AuditLog(paths.audit, scrub=str)
    project = None if revoke or never else trust.present()
    lines = [f"{trust.folder} is not trusted."]
    if project:
        Scope.of_project(project).listed()  # no run could start with broken settings, so say so now
        files = trust.question(project).subject.splitlines()
        lines = [f"{trust.folder} is trusted until it changes.", *(f"  {file}" for file in files)]
    elif not revoke and not never:
        raise UsageError(f"There is nothing in {trust.folder} to trust. Run this in the project's folder.")
    audit.record(
        "trust",
        "allow" if project else "deny",
        actor="user",
        subject=str(trust.folder.parent),
        rule="stockade trust",
        digest=project.digest if project else "",
    )
    trust.remember(project, never=never)
    click.echo(inert("\n".join(lines)))
