import pytest

from stream_ingest.clients import always_hangs_up

HUNG_UP, REFUSED = "Disconnected: connection closed by peer", "Connect to ipv4#127.0.0.1:1 failed: Connection refused"


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        ([HUNG_UP] * 20 + ["Send failed: Broken pipe"] + [HUNG_UP] * 20, True),
        ([HUNG_UP] * 40 + [REFUSED], False),
        ([REFUSED] * 20 + [HUNG_UP], False),
        ([], False),
    ],
)
def test_a_broker_that_stops_or_starts_is_not_blamed_on_the_security_protocol(causes, expected):
    assert always_hangs_up(causes) is expected
