import pytest

from stockade.base.errors import StockadeError
from stockade.packages.formats import aiderdesk
from stockade.packages.formats.found import Found
from support.aiderdesk import aiderdesk_extension, desk


@pytest.mark.parametrize(
    ("text", "recognised"),
    [
        ('import type { Extension } from "@aiderdesk/extensions";', True),
        ("\ufeffexport default class Mine {}\r\n", True),
        ("class Mine {}\nmodule.exports = Mine;", True),
        ("var Mine = class {};\nexport { Mine as default };", True),
        ("class Mine {}\nexports.default = Mine;", True),
        ('export { default } from "./main.js";', True),
        ('export { default } from "./absent";', False),
        ("class Helper {}\nexport default function (pi) {}", False),
        ('import { Extension } from "stockade-sdk";\nexport default class {}', False),
    ],
)
def test_it_is_recognised_by_its_import_or_its_exported_class(tmp_path, text, recognised):
    (tmp_path / "index.js").write_text(text)
    (tmp_path / "main.ts").write_text("export default class {}")
    assert bool(aiderdesk.recognise(Found(tmp_path, "sample"))) == recognised


async def test_it_keeps_data_beside_its_code_but_cannot_change_the_code(bench):
    before = """
        import { ToolApprovalState } from "@aiderdesk/extensions";
        import { here, word } from "./lib/wörds.ts";
        const write = (name, text) => {
          try { fs.writeFileSync(`${__dirname}/${name}`, text); return true; } catch { return false; }
        };
    """
    members = """
        getTools() {
          return [tool("visit", () => {
            const config = fs.readFileSync(new URL("./config.json", import.meta.url), "utf8");
            const written = [write("config.json", "changed"), write("index.ts", "")];
            fs.rmSync(`${__dirname}/lib/wörds.ts`);
            write("lib/wörds.ts", 'export const word = "swapped";');
            return [config, written, word, here === `${__dirname}/lib`, ToolApprovalState.Ask];
          })];
        }
    """
    words = '\ufeffconst __dirname = import.meta.dirname;\r\nexport const word = "é", here = __dirname;\r\n'
    files = {"config.json": "shipped", "lib/wörds.ts": words}
    extension = aiderdesk_extension(bench, members, before=before, files=files)
    for config in ("shipped", "changed"):
        async with desk(bench, extension) as d:
            assert (await d.call("visit")).json == [config, [True, False], "é", True, "ask"]
    assert (bench.folder / "sample/config.json").read_text() == "shipped"


async def test_an_export_that_is_not_a_class_stops_the_run_and_says_so(bench):
    file = bench.folder / "plain.ts"
    file.write_text('import type { Extension } from "@aiderdesk/extensions";\nexport default {};')
    with pytest.raises(StockadeError, match="its default export must be a class"):
        async with desk(bench, file):
            pass
