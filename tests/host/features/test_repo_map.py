import pytest
from hypothesis import given
from hypothesis import strategies as st

import stockade.features.repo_map.parsing as parsing
from stockade.agent import system_prompt
from stockade.features.repo_map.ranking import outline
from stockade_protocol import pb

SOURCES = {
    ".py": "class Cart:\n    def total(self):\n        return price()\n",
    ".js": "class Cart {}\nconst total = () => price();\n",
    ".ts": "interface Cart {}\nexport function total(): number { return price(); }\n",
    ".tsx": "type Cart = {};\nconst total = () => <b>{price()}</b>;\n",
    ".go": "type Cart struct{}\nfunc (c Cart) total() int { return price() }\n",
    ".rs": "struct Cart;\nfn total() -> u8 { price() }\n",
    ".java": "class Cart {\n  int total() { return price(); }\n}\n",
    ".sh": "Cart() { :; }\ntotal() { price; }\n",
}


@pytest.mark.parametrize("suffix", SOURCES)
def test_definitions_and_references_are_found_in_a_file_saved_on_windows(suffix):
    symbols = parsing.symbols_of(SOURCES[suffix].replace("\n", "\r\n").encode("utf-8-sig"), suffix)
    assert [(each.line, each.name) for each in symbols.definitions] == [(1, "Cart"), (2, "total")]
    assert "price" in symbols.references


@given(st.sampled_from(sorted(SOURCES)), st.binary(max_size=40), st.integers(0, 40))
def test_any_bytes_give_a_map_within_the_budget(suffix, noise, tokens):
    symbols = parsing.symbols_of(SOURCES[suffix].encode() + noise, suffix)
    assert len(outline({"é.x": symbols, "b.x": symbols}, tokens).encode()) <= tokens * 4


async def test_the_most_used_definition_comes_first_and_only_changed_files_are_parsed(bench, monkeypatch):
    (bench.workspace / "lib.py").write_text("def rarely_used(): ...\ndef often_used(): ...\n")
    for number in range(3):
        (bench.workspace / f"user{number}.py").write_text("often_used()\n")
    mapper = bench.extension(
        "mapper", 'ext.profile(types.Profile(name="mapped", include_repo_map=True))', "session:write"
    )
    parsed, parse = [], parsing.symbols_of
    monkeypatch.setattr(
        parsing, "symbols_of", lambda data, suffix: parsed.append(data) or parse(data, suffix)
    )
    async with bench.host(mapper) as host:
        files = host.env.workspace.files
        assert await host.features.repo_map.draw(files, 10) == "lib.py\n  2: def often_used(): ...\n"
        for number in range(3):
            (bench.workspace / f"user{number}.py").write_text("rarely_used()\n")
        assert await host.features.repo_map.draw(files, 10) == "lib.py\n  1: def rarely_used(): ...\n"
        assert len(parsed) == 4 + 3

        assert "often_used" not in (await system_prompt.build(host.agent, [])).text
        await host.agent.select(pb.Selection(profile="mapped"))
        assert "often_used" in (await system_prompt.build(host.agent, [])).text
