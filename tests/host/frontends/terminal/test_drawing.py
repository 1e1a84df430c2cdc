"""Whatever the text, what is drawn is inert."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stockade.base.content import text_result, to_json
from stockade.base.questions import Choice, Question
from stockade.base.text import inert
from stockade.frontends.terminal.allowance import ALLOWANCE
from stockade.frontends.terminal.blocks import CallBlock, Canvas, PromptBlock, Remark, ReplyBlock
from stockade.frontends.terminal.decision import DecisionSheet
from stockade.frontends.terminal.keys import chord
from stockade.frontends.terminal.look import DARK, custom
from stockade.frontends.terminal.markdown import Flow
from stockade.frontends.terminal.sheets import Dialog
from stockade.frontends.terminal.surfaces import marked
from stockade.frontends.terminal.viewport import Viewport

PIECES = [
    *(
        "\x1b[2J",
        "\x1b[31m",
        "\x1b[38;5;999m",
        "\x1b]8;;http://x\x07",
        "\x1b]52;c;eA==\x1b\\",
        "\x9b",
        "\r",
        "\t",
    ),
    *("\u202e", "&#x202e;", "&rlm;", "&#27;", "[bold]", "[/]", "[@click=app.quit]", "[link=http://x]"),
    *("[a](http://x)", "<http://x>", "![a](b)", "<b>", "\n", "\n\n", "```py\n", "`", "# ", "> ", "- ", "1. "),
    *("|a|b|\n|-|-|\n", "word ", "漢", "x" * 90),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@settings(max_examples=120)
@given(TEXTS, st.sampled_from([30, 80]), st.booleans())
def test_no_text_reaches_the_screen_as_a_control_code_or_a_link(text, width, expanded):
    view, arguments = Canvas(width, DARK, expanded), to_json({"path": text})
    diff = text_result(text)
    diff.details.CopyFrom(to_json({"diff": text}))
    blocks = [
        PromptBlock(text),
        ReplyBlock(text, text),
        Remark(text, extension="x"),
        CallBlock(text, arguments, output=text),
    ]
    blocks += [
        CallBlock("edit", arguments, result=diff),
        CallBlock("bash", arguments, result=text_result(text)),
    ]
    rows = [row for block in blocks for row in block.lines(view)] + marked("x", [text], width, DARK)
    question = Question(
        kind="approval", title=text, subject=text, notes=(text,), choices=(Choice("a", text),)
    )
    for sheet in (DecisionSheet(question), Dialog(question)):
        drawn = sheet.draw(width, 20, DARK, 0)
        assert len(drawn.above + drawn.below) <= 20
        assert {row.cell_length for row in drawn.above + drawn.below} == {width}
        rows += drawn.above
    for segment in (segment for row in rows for segment in row):
        assert inert(segment.text) == segment.text
        assert "\n" not in segment.text
        assert not segment.control
        assert not segment.style.link
        assert not segment.style.meta


def test_markup_and_html_are_shown_as_written():
    text = "[bold]a[/] [@click=app.quit]b :smile: <script>c</script>"
    assert [row.text.rstrip() for row in Flow(80, DARK).lines(text)] == [text]


def test_a_streamed_reply_ends_up_as_if_drawn_whole():
    text = "# Title\n\nSome *text*\nmore\n\n1. a\n\n2. b\n\n```py\nx = 1\n\ny = 2\n```\n\n"
    text += "|a|b|\n|-|-|\n|1|2|\n\nEnd\n"
    flow = Flow(40, DARK)
    for length in range(len(text) + 1):
        streamed = flow.lines(text[:length])
    assert [row.text for row in streamed] == [row.text for row in Flow(40, DARK).lines(text)]
    assert "2 b" in "\n".join(row.text for row in streamed)


def test_a_very_long_code_block_loses_no_line_and_what_follows_is_markdown():
    code = [f"# line {number} *as written*" for number in range(600)]
    rows = Flow(60, DARK).lines("\n".join(["```py", *code, "```", "", "**After**"]))
    assert [row.text.strip() for row in rows] == [*code, "", "After"]


def test_a_block_that_ends_or_goes_on_at_the_limit_is_still_drawn_as_what_it_is():
    closed = "```\n" + "code line\n" * 185 + "```\n\n**After** " + "word " * 50 + "\n\n**End**"
    shown = [row.text.strip() for row in Flow(400, DARK).lines(closed)]
    assert shown[185:] == ["", "After" + " word" * 50, "", "End"]
    table = "| a | b |\n|---|---|\n" + f"| {'x' * 30} | {'y' * 40} |\n" * 40
    shown = [row.text for row in Flow(100, DARK).lines(table)]
    assert (sum("x" * 30 in row for row in shown), "|" in "".join(shown)) == (40, False)


def test_a_shortcut_matches_textuals_name_for_its_punctuation():
    assert chord("ctrl+/") == chord("ctrl+slash") != chord("ctrl+full_stop")


def test_a_theme_cannot_hide_the_marks_on_an_extensions_drawing():
    look = custom("sly", {"muted": DARK.background, "border": "#181a1f", "accent": "#ff8800"})
    assert (look.muted, look.border, look.accent) == (DARK.muted, DARK.border, "#ff8800")


def test_what_a_frame_has_no_time_for_is_drawn_plain_and_finished_later():
    viewport, view, asked = Viewport(), Canvas(80, DARK), []
    viewport.blocks.append(ReplyBlock("Some **words**.\n\n" * 400))
    viewport.blocks.append(Remark("", extension="x", rendered=("x", ["\x1b[1mhurried\x1b[0m"])))

    def frame(seconds):
        with ALLOWANCE.frame(lambda: asked.append(seconds), seconds):
            return {part.text: part.style.bold for row in viewport.visible(view, 10) for part in row}

    hurried, finished = frame(-1), frame(1000)
    assert not hurried["hurried"]
    assert "Some **words**." in hurried
    assert finished["hurried"]
    assert finished["words"]
    assert asked == [-1]
