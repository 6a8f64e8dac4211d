"""OAUTHBEARER tokens from a file or from Amazon MSK's signer. No message here holds a token."""

import base64
import json
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stream_ingest.config.schema import OAuth
from stream_ingest.errors import Outage, SetupError, import_extra

_log = logging.getLogger(__name__)

# librdkafka asks again after four fifths of a token's life. A short one gets a replaced file noticed,
# and keeps a signed token from outlasting the temporary AWS credentials behind it.
_LONGEST_LIFE_SECONDS = 60
_BEARER_TOKEN = re.compile(rb"[\w.~+/-]+=*")  # RFC 6750, section 2.1


class Token(NamedTuple):
    text: str
    expires: float


def fetch_token(oauth: OAuth) -> Token:
    if oauth.token_file and not oauth.msk_region:
        token = _read(Path(oauth.token_file))
    elif oauth.msk_region and not oauth.token_file:
        token = _sign(oauth.msk_region)
    else:
        raise SetupError("[oauth] needs either token_file or msk_region")
    return Token(token.text, min(token.expires, time.time() + _LONGEST_LIFE_SECONDS))


def refresher(oauth: OAuth) -> Callable[[str | None], Token]:
    """A client's `oauth_cb`. It runs on librdkafka's own thread, so a client that is never polled is served too."""

    def refresh(_: str | None) -> Token:
        try:
            return fetch_token(oauth)
        except (SetupError, Outage) as error:
            # The client drops the exception's text, keeps its last token and asks again in ten seconds.
            _log.error("no new Kafka token: %s", error)
            raise

    return refresh


def _read(file: Path) -> Token:
    try:
        content = file.read_bytes().strip()
    except OSError as error:
        raise SetupError(f"oauth.token_file: {file}: {error.strerror}") from error
    if not _BEARER_TOKEN.fullmatch(content):
        raise SetupError(f"oauth.token_file: {file} should hold one token and nothing else")
    token = Token(content.decode(), _expiry(content))
    if token.expires <= time.time():
        raise SetupError(f"oauth.token_file: the token in {file} has expired; check whatever renews that file")
    return token


def _expiry(token: bytes) -> float:
    """A JWT's `exp` claim. Other tokens do not tell."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(b".")[1] + b"=="))["exp"])
    except ValueError, LookupError, TypeError:
        return float("inf")


def _sign(region: str) -> Token:
    signer = import_extra("aws_msk_iam_sasl_signer.MSKAuthTokenProvider", "msk")
    aws_errors = import_extra("botocore.exceptions", "msk")
    try:
        text, expires_ms = signer.generate_auth_token(region)
    except AttributeError as error:  # How the signer fails when AWS's credential chain comes up empty.
        raise SetupError("oauth.msk_region: no AWS credentials found; attach a role or set AWS_PROFILE") from error
    except (aws_errors.ConnectionError, aws_errors.HTTPClientError, aws_errors.CredentialRetrievalError) as error:
        raise Outage("broker", f"AWS gave no credentials to sign in with ({type(error).__name__})") from error
    except (aws_errors.BotoCoreError, aws_errors.ClientError, ValueError) as error:
        raise SetupError(f"oauth.msk_region: {error}") from error
    return Token(text, expires_ms / 1000)
