from stockade_protocol import pb
from support.puppet import puppets, say, texts


async def test_tasks_lists_makes_copies_works_in_and_deletes_sessions(bench):
    with bench.model("elsewhere"):
        async with puppets(bench, a="tasks session:write") as (host, a):
            here = host.agent.session.id
            ids = say(host.agent, "q1", "a1", "q2", "a2")
            await host.features.sessions.navigate(host.agent, pb.NavigateRequest(entry_id=ids[1]))

            made = await a(f"ctx.project.create_session('side', {here!r})")
            assert (made["name"], made["parent_id"]) == ("side", here)
            await a(f"side = ctx.for_session({made['id']!r})\nside.agent.run('work')")
            assert texts(host.agents.get(made["id"])) == ["work", "elsewhere"]
            assert texts(host.agent) == ["q1", "a1"]
            assert (await a("side.session.update(archived=True)"))["archived"]

            part = host.agents.get((await a(f"ctx.project.fork_session({here!r}, {ids[2]!r})"))["id"])
            whole = host.agents.get((await a(f"ctx.project.fork_session({here!r})"))["id"])
            assert (texts(part), len(part.session.entries)) == (["q1", "a1", "q2"], 3)
            assert (texts(whole), len(whole.session.entries)) == (["q1", "a1"], 4)
            listed = await a("ctx.project.sessions()")
            assert [each["id"] for each in listed] == [whole.session.id, part.session.id, made["id"], here]
            assert listed[0]["opening"] == "q1"

            assert "in use" in await a.error(f"ctx.project.delete_session({here!r})")
            await a(f"ctx.project.delete_session({made['id']!r})")
            assert "no session" in await a.error("side.session.info()")
            assert "no session" in await a.error("ctx.project.create_session(parent_id='missing')")
            assert len(await a("ctx.project.sessions()")) == 3


async def test_an_extension_sees_what_the_sessions_share(bench):
    async with puppets(bench, a="tasks session:write settings:read:config") as (host, a):
        await a("ext.mode(types.Mode(name='calm')), ext.profile(types.Profile(name='mine'))")
        assert "calm" in await a("[each.name for each in await ctx.project.modes()]")
        await a("ctx.project.update_profile(name='mine', description='changed')")
        assert (await a("{p.name: p.description for p in await ctx.project.profiles()}"))["mine"] == "changed"

        commands = await a("{each.spec.name: each.kind for each in await ctx.project.commands()}")
        assert commands["fork"] == commands["compact"] == "builtin"
        await host.features.commands.enter(host.agent, "/name typed")
        assert await a("ctx.project.input_history()") == ["/name typed"]

        assert await a("ctx.project.settings('config.tool')") is None
    (bench.workspace / ".stockade").mkdir()
    (bench.workspace / ".stockade/settings.toml").write_text(
        'theme = "dark"\n[config.tool]\nlevel = 3\ntoken = "decoy"\n'
    )
    async with puppets(bench, {"trust_project": True}, a="settings:read:config") as (host, a):
        assert await a("ctx.project.settings('config.tool')") == {"level": 3, "token": "[redacted]"}
        assert await a("ctx.project.settings('config.tool.level.deeper')") is None
        assert "settings:read:theme" in await a.error("ctx.project.settings('theme')")
