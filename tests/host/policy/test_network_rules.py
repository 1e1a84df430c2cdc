"""Method and path rules, as plain decisions."""

import posixpath
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.errors import UsageError
from stockade.packages.manifest import Manifest
from stockade.policy.bound_values import BoundValue
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.grants import decide
from stockade.policy.network import RuleList
from stockade.policy.request_trial import RequestTrial
from stockade.policy.requests import JudgedRequest, RequestPattern, normal_path

ACME = "GET api.test/repos/acme/*"
CLIMBS = r"""
../ %2e%2E/ .%2e/ ..%2f %2e%2e%5c ..\ ..;x/ %252e%252e/ %2525252e%2525252e/ %%32%65%%32%65/ ..%00/ ..%20/
%EF%BC%8E%EF%BC%8E/ ;x/..;/
"""


def passes(rules, request):
    listed = RuleList("The list", Grants(map(Capability.parse_rule, rules)), "")
    return RequestTrial.parse(request).under_list(listed)[0]


@pytest.mark.parametrize(
    ("request_", "allowed"),
    [
        ("api.test/repos/acme/shop/issues?state=open", True),
        ("GET http://API.test./repos/acme/shop", True),
        ("api.test/repos/%61cme/shop", True),
        ("api.test/other/../repos/acme/shop", True),
        ("api.test/repos/acme/a%2Fb/caf%C3%A9%20100%25", True),
        ("api.test/repos/acme/compare/a...b", True),
        ("DELETE api.test/repos/acme/shop", False),
        ("HEAD api.test/repos/acme/shop", False),
        ("api.test/repos/acme/shop?_method=delete", False),
        ("api.test/repos/acme", False),
        ("api.test/repos/acme-rival/shop", False),
        ("api.test/user?x=/repos/acme/", False),
        ("api.test.evil.test/repos/acme/shop", False),
        *((f"api.test/repos/acme/{climb}rival", False) for climb in CLIMBS.split()),
    ],
)
def test_a_rule_allows_only_its_methods_and_paths(request_, allowed):
    assert passes([ACME], request_) == allowed
    assert passes(["api.test"], request_) or "evil" in request_


@pytest.mark.parametrize(
    ("rules", "request_", "allowed"),
    [
        ([ACME, "api.test"], "DELETE api.test/x", False),
        ([ACME, "api.test:443"], "DELETE api.test/x", False),
        ([ACME, "*.test", "*"], "DELETE api.test/x", False),
        ([ACME, "POST api.test/graphql"], "POST api.test/graphql", True),
        ([ACME, "POST api.test/graphql"], "POST api.test/repos/acme/shop", False),
        ([ACME, "api.test:22"], "POST api.test:22", True),
        (["GET *", "mirror.test"], "PUT mirror.test/x", True),
        (["GET *", "mirror.test"], "PUT other.test/x", False),
        (["GET localhost:80/a", "127.0.0.1:80"], "PUT http://[::1]/a", False),
        (["api.test/repos/*/issues"], "api.test/repos/a/issues", True),
        (["api.test/repos/*/issues"], "api.test/repos/a/b/issues", False),
        (["api.test/files/*.json"], "api.test/files/key.pem%3F.json", False),
        (["get, head api.test/café/*"], "HEAD api.test/café/x", True),
    ],
)
def test_a_narrow_rule_wins_unless_a_whole_one_names_the_host_more_closely(rules, request_, allowed):
    assert passes(rules, request_) == allowed


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("https://api.test/x", "no scheme"),
        ("GTE api.test", "GET"),
        ("a.test b.test", "no scheme"),
        ("api.test/a?b=1", "query"),
        ("api.test/a/../b", "cannot hold"),
        ("api.test/**", "one star"),
        ("10.0.0.0/8", "range"),
        ("api.test:0/x", "port"),
        ("", "no scope"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rule, cause):
    with pytest.raises(UsageError, match=cause):
        Capability.parse_rule(rule)


def test_a_denial_cannot_be_narrowed_and_covers_a_narrowed_grant():
    with pytest.raises(UsageError, match=r"\[network\] allow"):
        Capability.parse_denial("net:DELETE api.test")
    assert Capability.parse(f"secret:KEY@{ACME}").touches(Capability.parse_denial("net:api.test"))


def test_a_narrowed_grant_answers_a_whole_request_and_no_manifest_widens_it():
    whole = Manifest(name="a", runtime="python", entry="a.py", capabilities=["secret:KEY@api.test"])
    decision = decide(whole, given := Grants([f"secret:KEY@{ACME}"]), Grants())
    assert (decision.granted, decision.missing, decision.undecided) == (given, Grants(), Grants())
    two = Manifest(name="a", runtime="python", entry="a.py", capabilities=[f"net:{ACME}", "net:PUT api.test"])
    assert decide(two, Grants([f"net:{ACME}"]), Grants()).missing == Grants(["net:PUT api.test"])


def test_a_bound_value_keeps_its_rule():
    text = f"config/.env:KEY@{ACME}"
    assert str(BoundValue.parse(text)) == text


PIECES = ["/", "/", "a", "b", ".", "..", "%2e", "%2F", "%5c", "%25", "%", "2e", ";", "\\", "%3f"]
paths = st.lists(st.sampled_from(PIECES), max_size=10).map(lambda pieces: "/" + "".join(pieces))
patterns = st.builds(
    lambda methods, parts, end: RequestPattern.parse(
        " ".join(methods), "".join(f"/{p}" for p in parts) + end
    ),
    st.sets(st.sampled_from(["GET", "PUT"])),
    st.lists(st.sampled_from(["a", "b", "*", "a*"]), max_size=2),
    st.sampled_from(["", "/*"]),
)


@given(paths)
def test_an_allowed_path_stays_in_its_folder_however_a_server_reads_it(rest):
    request = JudgedRequest.of("GET", f"/a{rest}")
    assert normal_path(request.path) == request.path
    if RequestPattern.parse("", "/a/*").admits(request):
        for read in (request.path, unquote(request.path), unquote(unquote(request.path)).replace("\\", "/")):
            assert f"{posixpath.normpath(read)}/".startswith("/a/")


@given(patterns, patterns, st.sampled_from(["GET", "PUT", "POST"]), paths)
def test_a_rule_that_covers_another_allows_all_that_it_does(wide, narrow, method, path):
    one, other = (Capability("net", host="api.test", requests=each) for each in (wide, narrow))
    assert Capability.parse(str(one)) == one
    if one.covers(other) and narrow.admits(request := JudgedRequest.of(method, path)):
        assert wide.admits(request)
