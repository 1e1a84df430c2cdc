import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.content import text_block, text_of, text_result
from stockade.base.errors import StockadeError, UsageError
from stockade.features.compaction import _cut
from stockade.sessions import conversation, database, edits
from stockade.sessions.database import Database
from stockade.sessions.store import SessionStore
from stockade_protocol import pb


def prompt(text):
    return pb.Entry(message=pb.Message(role=pb.ROLE_USER, content=[text_block(text)]))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a földer" / "stockade.db"


@pytest.fixture
def store(path, tmp_path):
    with closing(Database(path)) as opened:
        yield SessionStore(opened, tmp_path)


def test_a_later_migration_keeps_the_data_and_a_failing_one_changes_nothing(store, path, tmp_path):
    session = store.create()
    session.append(prompt("kept"))
    scripts = shutil.copytree(database._MIGRATIONS, tmp_path / "migrations")
    (scripts / "9999_next.sql").write_text("CREATE TABLE next (x);\nNOT SQL;\n")
    with pytest.raises(StockadeError, match="syntax error"):
        Database(path, scripts)
    (scripts / "9999_next.sql").write_text("CREATE TABLE next (x);\n")
    with closing(Database(path, scripts)) as upgraded:
        assert upgraded.query("SELECT * FROM next") == []
        assert SessionStore(upgraded, tmp_path).open(session.id).messages == session.messages


def test_migrations_are_numbered_without_a_gap():
    numbers = sorted(int(script.name[:4]) for script in database._MIGRATIONS.glob("*.sql"))
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_database_from_a_newer_version_is_refused_and_left_as_it_is(store, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 999")
        with pytest.raises(StockadeError, match="newer stockade"):
            Database(path)
        assert connection.execute("PRAGMA user_version").fetchone() == (999,)


def test_a_damaged_database_is_named_and_left_as_it_is(path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StockadeError, match=r"stockade\.db.*Move it aside"):
        Database(path)
    assert path.read_bytes() == b"not a database" * 100


def test_a_damaged_entry_costs_only_its_session(store, path):
    damaged, sound = store.create(), store.create()
    damaged.append(prompt("x"))
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE entries SET body = x'ffffff'")
    with pytest.raises(StockadeError, match="is damaged"):
        store.open(damaged.id)
    assert store.open(sound.id).messages == []


def test_a_session_has_one_writer_and_the_next_one_carries_on_from_its_end(store, path, tmp_path):
    one = store.create()
    one.append(prompt("shared"))
    with closing(Database(path)) as second:
        other = SessionStore(second, tmp_path)
        two = other.open(one.id)
        one.append(prompt("from one"))
        with pytest.raises(StockadeError, match="open in another stockade"):
            two.append(prompt("too early"))
        one.release()
        two.append(prompt("from two"))
        assert [text_of(each.content) for each in store.open(one.id).messages] == [
            "shared",
            "from one",
            "from two",
        ]
        two.release()
        other.delete(one.id)
    with pytest.raises(StockadeError, match="has been deleted"):
        one.append(prompt("late"))
    assert len(one.messages) == 2


def test_a_workspace_sees_only_its_own_sessions_and_continues_one_with_a_conversation(store, path, tmp_path):
    spoken = store.create()
    spoken.append(prompt("hello\nthere"))
    store.create().append(pb.Entry(custom=pb.CustomEntry(custom_type="x")))
    assert (store.latest().id, store.latest().info.opening) == (spoken.id, "hello there")
    with closing(Database(path)) as second, pytest.raises(UsageError, match="no session"):
        SessionStore(second, tmp_path / "other").open(spoken.id)


@st.composite
def conversations(draw):
    """Valid ones, whose results were stored in any order."""
    messages = []

    def add(message):
        message.id = str(len(messages))
        conversation.apply(messages, pb.Entry(message=message))

    for count in draw(st.lists(st.integers(0, 3), min_size=1, max_size=8)):
        # Some providers use the same ids in every turn.
        calls = [pb.ToolCall(id=f"c{number}", name="ls") for number in range(count)]
        content = [pb.Content(tool_call=call) for call in calls]
        add(pb.Message(role=pb.ROLE_ASSISTANT, content=content) if calls else prompt("words " * 9).message)
        for call in draw(st.permutations(calls)):
            add(conversation.result_for(call, text_result("result")))
    return messages


@given(conversations(), st.data())
def test_no_removal_parts_a_call_from_its_result(messages, data):
    wanted = data.draw(st.lists(st.sampled_from([message.id for message in messages])))
    ids = edits.removed(messages, pb.RemoveMessagesRequest(ids=wanted))
    conversation.apply(messages, pb.Entry(edit=pb.ContextEdit(remove_ids=ids)))
    conversation.check(messages)
    assert not set(wanted) & {message.id for message in messages}


@given(conversations(), st.integers(0, 80), st.sampled_from(["manual", "threshold", "overflow"]), st.data())
def test_no_compaction_parts_a_call_from_its_result_even_one_to_come(messages, keep, reason, data):
    so_far = messages[: data.draw(st.integers(0, len(messages)))]
    conversation.check(conversation.completed(so_far))
    conversation.check(messages[_cut(so_far, keep, reason) :])
