"""The address guard, judged on what the gate would dial. Nothing here opens a connection."""

import subprocess
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stockade.base.settings import NetworkSettings
from stockade.boundary.network.gate import NetworkAccess, NetworkGate
from stockade.boundary.network.upstream import upstream_for
from stockade.policy.capabilities import Capability, Grants
from stockade.policy.ceiling import Ceiling
from stockade.policy.destination import Destination, Target, is_public
from stockade.policy.network import reaches
from stockade.policy.proxy_failure import Failure

PUBLIC = "93.184.215.14"
NOT_PUBLIC = """
127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16
192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1
::ffff:10.0.0.1 ::127.0.0.1 ::ffff:0:a00:1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1
"""


async def admit(authority, grants, answers=(), asked=None):
    def resolver(host):
        if asked is not None:
            asked.append(host)
        return answers

    return await gate_for(grants, resolver).admit(Destination.parse(authority, 443), "https")


def gate_for(grants, resolver, ceiling=None):
    async def refused(to):
        return f"lacks net:{to}"

    return NetworkGate(
        actor="weather",
        access=NetworkAccess(lambda to: reaches(Grants(grants), to), refused),
        ceiling=ceiling or Ceiling(),
        resolver=resolver,
        settings=NetworkSettings(),
        environ={},
        audit=None,
    )


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
async def test_an_address_that_is_not_public_needs_its_own_literal_grant(address):
    literal = Destination(str(ip_address(address)), 443)
    for authority in ("api.test", str(literal)):
        with pytest.raises(Failure, match="lacks net:") as refusal:
            await admit(authority, ["net:api.test", "net:*"], [address])
        assert str(literal) in refusal.value.text
        route = await admit(authority, ["net:api.test", f"net:{literal}"], [address])
        assert route.addresses == (literal.host,)


def address_on_the_network():
    listed = subprocess.run(["hostname", "-I"], capture_output=True, text=True, check=False).stdout.split()
    ipv4 = [each for each in listed if "." in each]
    return ipv4[0] if ipv4 else pytest.skip("this machine has no address on a network")


@pytest.mark.parametrize(
    "address", ["127.0.0.2", "::1", "::ffff:127.9.9.9", "0.0.0.0", "::", "OWN", "::ffff:OWN"]
)
async def test_a_denial_of_localhost_covers_each_address_of_this_machine_and_names_for_it(policy, address):
    address = str(
        ip_address(address.replace("OWN", address_on_the_network()) if "OWN" in address else address)
    )
    grants = ["net:db.test", f"net:{Destination(address, 5432)}", f"net:{Destination(address, 5433)}"]
    gate = gate_for(grants, lambda _: [PUBLIC, address], policy.machine('deny = ["net:localhost:5432"]'))
    for host in (address, "db.test"):
        with pytest.raises(Failure, match="policy denies"):
            await gate.admit(Destination(host, 5432), "https")
        assert address in (await gate.admit(Destination(host, 5433), "https")).addresses


async def test_a_denied_address_is_denied_under_any_name_and_other_machines_are_not(policy):
    ceiling = policy.machine(f'deny = ["net:localhost", "net:{PUBLIC}"]')
    addresses = {"denied.test": [PUBLIC], "neighbour.test": ["203.0.113.7"]}
    gate = gate_for(["net:*", "net:203.0.113.7"], addresses.get, ceiling)
    with pytest.raises(Failure, match=f"It is at {PUBLIC}. The team's policy denies"):
        await gate.admit(Destination("denied.test", 443), "https")
    assert (await gate.admit(Destination("neighbour.test", 443), "https")).addresses == ("203.0.113.7",)


@pytest.mark.parametrize("address", [PUBLIC, "2606:4700::1", f"64:ff9b::{PUBLIC}"])
def test_ordinary_addresses_are_public(address):
    assert is_public(ip_address(address))


async def test_of_mixed_answers_only_the_public_ones_may_be_dialled():
    assert (await admit("api.test", ["net:api.test"], ["10.0.0.1", PUBLIC, "fe80::1%lo"])).addresses == (
        PUBLIC,
    )


@pytest.mark.parametrize("host", ["2130706433", "0x7f000001", "0x7f.1", "0177.0.0.1", "127.1", "127.0.0.01"])
async def test_odd_spellings_of_an_address_never_reach_the_resolver(host):
    asked = []
    with pytest.raises(Failure, match="usual way"):
        await admit(host, ["net:*", "net:127.0.0.1"], [PUBLIC], asked)
    assert not asked


@pytest.mark.parametrize(
    "authority", ["stolen.other.test", "api.test.other.test", "xapi.test", "api.test:80"]
)
async def test_a_name_that_is_not_granted_is_not_even_looked_up(authority):
    asked = []
    with pytest.raises(Failure, match="lacks"):
        await admit(authority, ["net:api.test:443", "net:*.api.test"], [PUBLIC], asked)
    await admit("a.api.test", ["net:*.api.test"], [PUBLIC], asked)
    assert asked == ["a.api.test"]


async def test_a_name_with_no_address_says_so():
    with pytest.raises(Failure, match=r"Cannot find the address of api\.test"):
        await admit("api.test", ["net:api.test"])


@given(
    st.lists(st.sampled_from([*"aZ09.:[]@/\\%#?*- \n\u212a", "::1", "127.0.0.1", "0x", ":80"]), max_size=8)
)
def test_whatever_parses_has_one_spelling(pieces):
    try:
        target = Target.parse("http://" + "".join(pieces))
    except Failure:
        return
    assert Destination.parse(str(target.to)) == Destination.parse(target.authority, 80) == target.to
    assert set(target.to.host) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:-_")
    assert target.path.startswith("/")


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("a.corp.test", "", False),
        ("a.corp.test", "x.test, .CORP.test", True),
        ("corp.test", "*.corp.test", True),
        ("notcorp.test", "corp.test", False),
        ("corp.test", "corp.test:443", True),
        ("corp.test", "corp.test:80", False),
        ("corp.test", "*", True),
        ("10.1.2.3", "corp.test,10.0.0.0/8", True),
        ("11.1.2.3", "10.0.0.0/8,2.3", False),
        ("127.0.0.1", "", True),
    ],
)
def test_no_proxy_exempts_hosts_from_the_users_proxy(host, no_proxy, direct):
    environ = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": no_proxy}
    assert (upstream_for(Destination(host, 443), "https", NetworkSettings(), environ) is None) == direct


@pytest.mark.parametrize("revoked", [True, False])
async def test_a_grant_that_ends_during_the_look_up_opens_nothing(revoked):
    grants = ["net:api.test"]

    def resolver(host):
        if revoked:
            grants.clear()
        return [PUBLIC]

    gate = gate_for(grants, resolver)
    assert gate.holds(await gate.admit(Destination("api.test", 443), "https")) != revoked


@pytest.mark.parametrize(
    ("denied", "spelling"),
    [
        ("10.1.2.3", "[::ffff:10.1.2.3]"),
        ("10.1.2.3", "[64:ff9b::a01:203]"),
        ("localhost", "[::ffff:127.0.0.1]"),
        ("localhost", "0.0.0.0"),
        ("localhost", "[::ffff:0.0.0.0]"),
        ("localhost", "[::]"),
    ],
)
def test_a_denial_covers_every_spelling_of_its_address(denied, spelling):
    wanted = Capability.parse(f"net:{spelling}:5432")
    assert wanted.touches(Capability.parse_denial(f"net:{denied}:5432"))
    assert not wanted.touches(Capability.parse_denial("net:10.9.9.9:5432"))
