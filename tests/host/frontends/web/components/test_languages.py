"""The same component from each SDK that the other tests do not use, and from AiderDesk's interface."""

import json

import pytest
from playwright.sync_api import expect

from support.aiderdesk import aiderdesk_extension
from support.browser import page_of, serving
from support.components import click_inside, inside
from support.go import go_writer
from support.host import Written
from support.node import node_extension

pytestmark = pytest.mark.xdist_group("web")
JSX = json.dumps(
    "({ data, executeExtensionAction: act }) => <button onClick={() => act('add', 2)}>sum {data}</button>"
)
TYPESCRIPT = f"""
let sum = 1;
ext.component({{
  id: "typescript", placement: "task-input-above", jsx: {JSX}, data: () => sum,
  actions: {{ add: (ctx, more) => {{ sum += more; return ctx.web.refreshData(""); }} }},
}});
"""
AIDERDESK = f"""
sum = 1;
getUIComponents() {{ return [{{ id: "aiderdesk", placement: "task-input-above", jsx: {JSX}, loadData: true }}]; }}
async getUIExtensionData() {{ return this.sum; }}
async executeUIExtensionAction(id, action, [more], context) {{ this.sum += more; context.triggerUIDataRefresh(id); }}
"""
GO = f"""package main

import (
	"context"

	stockade "stockade/sdk"
)

func main() {{
	ext, sum := stockade.New(), 1
	ext.AddComponent(
		stockade.WebComponent{{ID: "go", Placement: "task-input-above", JSX: {JSX}}},
		func(context.Context, *stockade.Host) (any, error) {{ return sum, nil }},
		map[string]stockade.Action{{"add": func(ctx context.Context, host *stockade.Host, args []stockade.JSON) (any, error) {{
			var more int
			if err := args[0].Decode(&more); err != nil {{
				return nil, err
			}}
			sum += more
			return host.Web().RefreshData(ctx, "")
		}}}},
	)
	if err := ext.Run(); err != nil {{
		panic(err)
	}}
}}
"""


def test_each_draws_loads_data_and_answers_an_action(chromium, module_bench):
    bench, wanted = module_bench, 'capabilities = ["components"]\n'
    typescript = node_extension(bench.folder / "typescript", TYPESCRIPT, "components")
    go = go_writer(bench)("golang", GO)
    for manifest in (bench.folder / "typescript/stockade.toml", go / "stockade.toml"):
        manifest.write_text(manifest.read_text() + wanted)
    desk = aiderdesk_extension(bench, AIDERDESK, "components")
    with (
        serving(bench, typescript, Written(str(go), ["golang=components"]), desk) as web,
        page_of(chromium, web.address) as page,
    ):
        for language in ("typescript", "go", "aiderdesk"):
            click_inside(inside(page, language).get_by_text("sum 1"))
            expect(inside(page, language)).to_have_text("sum 3")
