from hypothesis import given
from hypothesis import strategies as st

from stockade_runner.linux.view import above, access, combine

paths = st.lists(st.sampled_from(["a", "a-", "b"]), max_size=4).map(lambda names: "/" + "/".join(names))
sets = st.frozensets(paths, max_size=4)


@given(sets, sets, sets, sets, paths)
def test_access_needs_a_grant_deeper_than_every_exception(read, write, frozen, hidden, path):
    def depth(rules):
        return max((len(place) for place in (path, *above(path)) if place in rules), default=0)

    found = access(combine(read, write, frozen, hidden), path)
    assert (found == "write") == (depth(write) > depth(frozen | hidden))
    assert (found != "hidden") == (depth(read | write) > depth(hidden))
