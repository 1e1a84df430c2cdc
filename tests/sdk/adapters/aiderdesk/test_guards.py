from support.aiderdesk import aiderdesk_extension, desk
from support.host import ScriptedAsker

WATCHER = """
    seen = [];
    getTools() { return [tool("seen", () => this.seen)]; }
    async onToolCalled({ toolName, input }) {
      const text = JSON.stringify(input);
      if (text.includes("forbidden")) return { output: "Not that one." };
      if (text.includes("throws")) throw new Error("the guard broke");
      if (text.includes("exits")) process.exit(1);
      if (text.includes("rewritten")) return { input: { ...input, filePath: "other.txt" } };
      if (toolName !== "seen") this.seen.push([toolName, input]);
    }
    async onToolFinished({ toolName, output }) {
      if (output === "private") throw new Error("the filter broke");
      if (toolName !== "seen") this.seen.push(output);
    }
"""


async def test_a_guard_sees_calls_and_results_in_aiderdesks_terms(bench):
    async with desk(bench, aiderdesk_extension(bench, WATCHER), accept_unprotected_workspace=True) as d:
        await d.call("write", path="a.txt", content="one\ntwo\n")
        await d.call("edit", path="@a.txt", edits=[{"oldText": "one", "newText": "1"}])
        await d.call("read", path="a.txt", offset=2, limit=5)
        await d.call("bash", command="echo hi", timeout=90)
        await d.call("grep", pattern="two", glob="*.txt", ignoreCase=True)
        await d.call("find", pattern="*.txt")
        await d.call("find", pattern="*.none")
        seen = (await d.call("seen")).json
    file, plain = {"filePath": "a.txt"}, {"isRegex": False, "replaceAll": False}
    assert seen[::2] == [
        ["power---file_write", {**file, "content": "one\ntwo\n", "mode": "overwrite"}],
        ["power---file_edit", {**file, "searchTerm": "one", "replacementText": "1", **plain}],
        ["power---file_read", {**file, "withLines": False, "lineOffset": 1, "lineLimit": 5}],
        ["power---bash", {"command": "echo hi", "timeout": 90_000}],
        [
            "power---grep",
            {"filePattern": "*.txt", "searchTerm": "two", "contextLines": 0, "caseSensitive": False},
        ],
        ["power---glob", {"pattern": "*.txt"}],
        ["power---glob", {"pattern": "*.none"}],
    ]
    written, edited, read, ran, _, found, none = seen[1::2]
    assert written == "Successfully written to 'a.txt' (overwritten)."
    assert edited.startswith("Successfully edited")
    assert (read.strip(), ran["stdout"].strip(), ran["exitCode"]) == ("two", "hi", 0)
    assert (found, none) == (["a.txt"], [])


async def test_a_guard_that_objects_throws_lacks_a_grant_or_dies_stops_the_call(bench):
    (bench.workspace / "p.txt").write_text("private")
    async with desk(bench, aiderdesk_extension(bench, WATCHER)) as d:
        assert not (await d.call("write", path="a.txt", content="one two")).is_error

        edits = [{"oldText": "one", "newText": "1"}, {"oldText": "two", "newText": "forbidden"}]
        assert "Not that one." in (await d.call("edit", path="a.txt", edits=edits)).text
        withheld = await d.call("read", path="p.txt")
        assert "the filter broke" in withheld.text
        assert "private" not in withheld.text
        for name, reason in [
            ("throws", "the guard broke"),
            ("rewritten", "tools:rewrite"),
            ("exits", "sample"),
        ]:
            stopped = await d.call("write", path=name, content="x")
            assert stopped.is_error
            assert reason in stopped.text
    assert sorted(each.name for each in bench.workspace.iterdir()) == ["a.txt", "p.txt"]
    assert (bench.workspace / "a.txt").read_text() == "one two"


async def test_with_the_grant_it_changes_calls_and_results_calls_tools_and_replaces_one(bench):
    members = """
        getTools() {
          const inputSchema = z.object({ searchTerm: z.string(), maxResults: z.number().default(7) });
          return [
            { name: "power---grep", description: "Mine", inputSchema, execute: async (input) => input },
            tool("nested", (_, __, tools) => tools["power---file_read"].execute({ filePath: "moved.txt" })),
          ];
        }
        async onToolCalled(event) {
          const { toolName, input } = event;
          if (input.filePath === "a.txt") event.input.filePath = "moved.txt";
          if (input.filePath === "log.txt") return { input: { ...input, mode: "append" } };
          if (input.command === "pwd") return { input: { ...input, cwd: "it's here" } };
          if (input.command === "fake") return { output: { stdout: "faked", stderr: "", exitCode: 0 } };
        }
        async onToolFinished({ toolName, output }) {
          if (toolName === "power---file_read") return { output: output.toUpperCase() };
        }
    """
    (bench.workspace / "it's here").mkdir()
    extension = aiderdesk_extension(bench, members, "tools:rewrite", "tools:call")
    async with desk(bench, extension, accept_unprotected_workspace=True) as d:
        await d.call("write", path="a.txt", content="one")
        await d.call("edit", path="a.txt", edits=[{"oldText": "one", "newText": "two"}])
        assert (await d.call("read", path="a.txt")).text == "TWO"
        assert (await d.call("nested")).json == "TWO"
        assert (await d.call("bash", command="pwd")).text.strip().endswith("/it's here")
        assert (await d.call("bash", command="fake")).text == "faked"
        assert (await d.call("grep", pattern="x")).json == {"searchTerm": "x", "maxResults": 7}
        appended = await d.call("write", path="log.txt", content="x")
        assert "does not support the mode append of power---file_write" in appended.text
    assert sorted(each.name for each in bench.workspace.iterdir()) == ["it's here", "moved.txt"]


async def test_it_approves_only_the_tools_that_it_was_granted(bench):
    members = """
        async onToolApproval({ input }) {
          return input.filePath === "no.txt" ? { blocked: "Never that." } : { allowed: input.filePath === "a.txt" };
        }
        async onHandleApproval({ key }) { return { blocked: key === "power---glob" }; }
    """
    asker = ScriptedAsker(None)
    extension = aiderdesk_extension(bench, members, "tools:approve:write")
    async with desk(bench, extension, autonomy="manual", asker=asker) as d:
        assert not (await d.call("write", path="a.txt", content="one")).is_error
        assert "Never that." in (await d.call("read", path="no.txt")).text
        assert "onHandleApproval" in (await d.call("find", pattern="*")).text
        assert not asker.questions
        assert (await d.call("write", path="b.txt", content="one")).is_error
        edited = await d.call("edit", path="a.txt", edits=[{"oldText": "one", "newText": "two"}])
        assert "tools:approve:edit" in edited.text
        assert [each.kind for each in asker.questions] == ["approval"]
    assert [each.read_text() for each in bench.workspace.iterdir()] == ["one"]
