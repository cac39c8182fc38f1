"""The network's rules as pure functions. Nothing here opens a socket."""

from ipaddress import IPv4Address, IPv6Address

import pytest
import requests
from hypothesis import example, given, settings
from hypothesis import strategies as st
from urllib3 import HTTPHeaderDict

from vct107.net import pauses
from vct107.net.address import is_public
from vct107.net.client import is_in_normal_form, retry_after_s
from vct107.net.image_download import opts_out
from vct107.sources.query import parse_search

NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200
    192.0.0.192 168.63.129.16 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1 ff0e::1 2001:db8::1 2001::1
    ::ffff:127.0.0.1 ::127.0.0.1 2002:7f00:1:: 64:ff9b::10.0.0.1 64:ff9b:1::8.8.8.8
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_inner_addresses_are_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1", "64:ff9b::8.8.8.8"])
def test_outer_addresses_are_public(address):
    assert is_public(address)


@given(st.integers(0, 2**32 - 1))
def test_wrapping_an_address_in_ipv6_changes_nothing(number):
    wrapped = [0xFFFF << 32 | number, 0x64FF9B << 96 | number, 0x2002 << 112 | number << 80]
    assert {is_public(str(IPv6Address(n))) for n in wrapped} == {is_public(str(IPv4Address(number)))}


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        (" 0 ", 0),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 37),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 37),
        ("Sun Nov  6 08:49:37 1994", 37),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        *((junk, None) for junk in ("", "soon", "-5", "inf", "nan", "1e9")),
    ],
)
def test_retry_after_is_read_in_both_forms(value, seconds):
    assert (
        retry_after_s(HTTPHeaderDict({"Retry-After": value, "Date": "Sun, 06 Nov 1994 08:49:00 GMT"}))
        == seconds
    )


@pytest.mark.parametrize(
    ("headers", "refused"),
    [
        (["noindex, nofollow"], False),
        (["otherbot: noindex, noai"], False),
        (["otherbot: noindex", "noai"], True),
        (["VCT107: noimageai"], True),
        (["max-snippet: 20, noai"], True),
        (["unavailable_after: Fri, 25 Jun 2010 15:00:00 PST, noai"], True),
        (["noair"], False),
    ],
)
def test_a_robots_tag_counts_if_it_is_for_everyone_or_for_us(headers, refused):
    assert opts_out(headers) == refused


@settings(max_examples=25)
@given(st.lists(st.sampled_from([0, 0, 0, 1, 7, 40, 200]), min_size=30, max_size=60))
def test_no_span_holds_more_calls_than_its_limit_across_restarts(tmp_path_factory, gaps):
    path, limits = (
        tmp_path_factory.mktemp("calls") / "calls.json",
        [pauses.Limit(3, 10), pauses.Limit(8, 100)],
    )

    class Clock:
        now = 0.0
        time = staticmethod(lambda: Clock.now)

        @staticmethod
        def sleep(seconds):
            Clock.now += seconds

    times = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pauses, "time", Clock)
        patch.setattr("os.fsync", lambda _: None)
        for gap in gaps:
            Clock.sleep(gap)
            pauses.CallLog(path, limits).enter("")
            times.append(Clock.now)
    for calls, span_s in limits:
        assert all(late - early > span_s for early, late in zip(times, times[calls:], strict=False))
    assert times[-1] <= sum(gaps) + 101 * (len(gaps) // 8) + 21


@given(st.text('ab:/*"- \\“OR', max_size=20))
def test_a_search_text_survives_its_own_spelling_and_holds_no_bare_operator(text):
    query = parse_search(text)
    assert parse_search(str(query)) == query
    assert not set("".join(str(query).split('"')[::2])) & set(":/*\\")


URL_PARTS = ["a", "Z", "9", "_", "-", ".", "..", "/", "/a", "%41", " ", "é", "?", "#", "~", "\n"]


@given(
    st.sampled_from(["http://host.test", "https://127.0.0.1:8080", "http://HOST.test", "http://a.test:080"]),
    st.lists(st.sampled_from(URL_PARTS), max_size=4).map("".join),
)
@example("https://live.example.test", "/65535/1_ab-c.jpg")
@example("http://host.test", "/../b")
@settings(max_examples=500)
def test_a_url_that_is_sent_as_it_is_would_not_be_changed_by_requests(origin, path):
    url = f"{origin}/a{path}"
    assert is_in_normal_form("https://live.example.test/65535/1_ab-c.jpg")
    assert not is_in_normal_form(url) or requests.Request("GET", url).prepare().url == url
