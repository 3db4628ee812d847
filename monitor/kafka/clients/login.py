"""What a client shows the brokers: a password, or OAUTHBEARER tokens that are renewed in time."""

import logging
import re
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from monitor.errors import MonitorError
from monitor.kafka.clients.protocol import InterruptedKafkaError
from monitor.settings.kafka import KafkaSettings
from monitor.settings.secrets import blanked, secrets_in

log = logging.getLogger(__name__)

ASK_AGAIN_SECONDS = 10  # For a token whose end is unknown, or that could not be renewed.


class Token(NamedTuple):
    value: str
    expires: float  # seconds since the epoch


class Tokens:
    """Shared by all of a client's handles, which ask from their own threads."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._due = 0.0
        self._renew()

    def current(self) -> Token:
        """It never fails, as a client's thread could not report that. The brokers refuse a token once it is stale."""
        with self._lock:
            if time.time() >= self._due:
                try:
                    self._renew()
                except (MonitorError, OSError) as error:
                    log.warning("%s; keeping the last token", error)
                    self._due = time.time() + ASK_AGAIN_SECONDS
            return Token(self._token.value, max(self._token.expires, self._due + 1))

    def _renew(self) -> None:
        self._token = self._fetch()
        self._due = (time.time() + self._token.expires) / 2


class Login:
    """Made for each new connection, which so has a rotated password. What is None is left to `kafka.options`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self.mechanism: str | None = None
        self.password: str | None = None
        self.tokens: Tokens | None = None
        if not settings.security_protocol.startswith("SASL"):
            if settings.username or settings.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM"):
                given = "username" if settings.username else "sasl_mechanism"
                raise MonitorError(
                    f"kafka.{given} is set, but kafka.security_protocol is not SASL_SSL or SASL_PLAINTEXT"
                )
            return
        self.mechanism = "OAUTHBEARER" if settings.sasl_mechanism == "AWS_MSK_IAM" else settings.sasl_mechanism
        if settings.sasl_mechanism == "AWS_MSK_IAM":
            self.tokens = Tokens(partial(_signed_for_msk, _region(settings)))
        elif self.mechanism == "GSSAPI" or _is_left_to_options(settings):
            return
        elif self.mechanism == "OAUTHBEARER":
            self.tokens = Tokens(partial(_issued if settings.oauth_url else _given, settings))
        else:
            self.password = _credentials(settings)[1]

    def blanked(self, text: str) -> str:
        """For what a library or a broker says, which may quote a secret."""
        token = self.tokens.current().value if self.tokens else ""
        return blanked(text, [*secrets_in(self._settings), self.password or "", token])


def _is_left_to_options(settings: KafkaSettings) -> bool:
    return not (settings.password or settings.password_file) and any("sasl" in name for name in settings.options)


def _password(settings: KafkaSettings) -> str:
    if settings.password:
        return settings.password.get_secret_value()
    return settings.password_file.read_text("utf-8").rstrip("\r\n") if settings.password_file else ""


def _credentials(settings: KafkaSettings) -> tuple[str, str]:
    if settings.username and (settings.password or settings.password_file):
        return settings.username, _password(settings)
    raise MonitorError(
        f"{settings.security_protocol} needs kafka.username, and MONITOR_KAFKA__PASSWORD or kafka.password_file"
    )


def _given(settings: KafkaSettings) -> Token:
    if not (token := _password(settings).strip()):
        raise MonitorError("OAUTHBEARER needs kafka.oauth_url, or a token in kafka.password_file")
    return Token(token, time.time() + ASK_AGAIN_SECONDS)


def _issued(settings: KafkaSettings) -> Token:
    """By OAuth 2.0's client credentials grant."""
    from authlib.integrations.requests_client import OAuth2Session  # Slow to import.

    client_id, secret = _credentials(settings)
    try:
        with OAuth2Session(client_id, secret, scope=settings.oauth_scope) as session:
            timeout = settings.timeout.total_seconds()
            answer = session.fetch_token(settings.oauth_url, grant_type="client_credentials", timeout=timeout)
        return Token(answer["access_token"], time.time() + float(answer.get("expires_in") or 60))
    except Exception as error:  # An answer may be wrong in any way. The errors' texts quote it, and the address.
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = blanked(str(getattr(error, "error", None) or status or type(error).__name__), [secret])
        raise InterruptedKafkaError(
            f"kafka.oauth_url gave no token ({cause}): check it, kafka.username, the password and kafka.oauth_scope"
        ) from None


def _region(settings: KafkaSettings) -> str:
    if settings.aws_region:
        return settings.aws_region
    if named := re.search(r"\.([a-z0-9-]+)\.amazonaws\.com\b", settings.bootstrap_servers):
        return named[1]
    raise MonitorError("AWS_MSK_IAM needs kafka.aws_region, as the brokers' names do not tell it")


def _signed_for_msk(region: str) -> Token:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
    except ImportError:
        raise MonitorError("AWS_MSK_IAM needs Amazon's signer: install the monitor with its `msk` extra") from None
    try:
        value, expires_ms = generate_auth_token(region)
    except Exception as error:  # Without credentials it fails on None, and with bad ones in botocore's many ways.
        cause = "no credentials" if isinstance(error, AttributeError) else type(error).__name__
        raise InterruptedKafkaError(
            f"cannot sign in to MSK ({cause}): check the process's AWS role, AWS_PROFILE or AWS_ACCESS_KEY_ID"
        ) from None
    return Token(value, expires_ms / 1000)
