from base64 import b64encode

import pytest

from qidf import QidfError
from qidf.serve.listening import Address, carries_token, checked_token, names_loopback

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("text", "shown", "loopback"),
    [
        ("127.0.0.1:9280", "127.0.0.1:9280", True),
        ("9280", "127.0.0.1:9280", True),
        (":0", "127.0.0.1:0", True),
        ("LocalHost:1", "localhost:1", True),
        ("[::1]:9280", "[::1]:9280", True),
        ("0.0.0.0:9280", "0.0.0.0:9280", False),
        ("[::]:9280", "[::]:9280", False),
        ("127.0.0.1.example.test:80", "127.0.0.1.example.test:80", False),
    ],
)
def test_an_address_is_on_loopback_unless_it_names_another_host(text, shown, loopback):
    address = Address.parse(text)
    assert (str(address), address.is_loopback) == (shown, loopback)


@pytest.mark.parametrize("text", ["", "localhost", "a:b", "a:70000", "http://a:1", "::1:80", "user@a:1"])
def test_what_is_no_address_is_refused(text):
    with pytest.raises(QidfError, match="Write HOST:PORT"):
        Address.parse(text)


def test_a_port_in_use_is_named():
    with Address.parse("0").bind() as taken, pytest.raises(QidfError, match=r"in use\. Choose another"):
        Address(*taken.getsockname()).bind()


def test_only_a_host_header_for_this_machine_names_loopback():
    assert all(map(names_loopback, ["localhost", "127.0.0.1:9280", "[::1]:1"]))
    assert not any(map(names_loopback, ["", "example.test", "localhost.example.test:9280", "[::1"]))


def test_the_token_is_accepted_in_each_form_that_a_client_can_send_and_no_other():
    basic = "Basic " + b64encode(f"anyone:{TOKEN}".encode()).decode()
    assert all(carries_token(header, TOKEN) for header in (f"Bearer {TOKEN}", f"apikey {TOKEN}", basic))
    wrong = ("", TOKEN, f"Bearer {TOKEN}0", "Bearer é", "Basic é", "Basic /w==", f"Basic {TOKEN}", f"Digest {TOKEN}")
    assert not any(carries_token(header, TOKEN) for header in wrong)


def test_a_short_token_is_refused():
    assert checked_token(TOKEN + "\n") == TOKEN
    with pytest.raises(QidfError, match="16 or more"):
        checked_token("secret")
