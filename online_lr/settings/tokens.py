"""Tokens for SASL's OAUTHBEARER: from an OAuth endpoint, or signed for Amazon's MSK."""

import os
import re
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from urllib.parse import quote_plus, urlencode

from kafka.net.sasl.oauth import AbstractTokenProvider

from online_lr.utils import web
from online_lr.utils.errors import UsageError, needing

type Fetch = Callable[[], tuple[str, float]]
"""Gets a token, and says for how many seconds it holds."""


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Fetch, extensions: str) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._extensions = dict(re.findall(r"\s*([^,=]+)=([^,]*)", extensions))
        self._token, self._renew_at = "", 0.0
        self.token()  # On the client's own thread, a failure would not say why.

    def token(self) -> str:
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._token, seconds = self._fetch()
                self._renew_at = time.monotonic() + seconds / 2
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


def from_endpoint(given: Mapping[str, str], client: str, secret: str, tls: ssl.SSLContext) -> Fetch:
    """By the grant of client credentials."""
    web.check(given["token_url"], "--token-url", "https", "http")
    service = web.Service(given["token_url"], f"{quote_plus(client)}:{quote_plus(secret)}", tls)
    form = {"grant_type": "client_credentials", "scope": given.get("token_scope")}
    body = urlencode({name: value for name, value in form.items() if value}).encode()

    def fetch() -> tuple[str, float]:
        status, answer = service.ask("", body, "application/x-www-form-urlencoded")
        if status != 200 or type(answer) is not dict or "access_token" not in answer:
            raise UsageError(
                f"{service} gave no token (status {status}). Check the client's id and secret."
            )
        return str(answer["access_token"]), float(answer.get("expires_in", 60))

    return fetch


def for_msk(given: Mapping[str, str], broker: str) -> Fetch:
    """With the AWS credentials that boto3 finds."""
    with needing("msk"):
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer
    found = re.search(r"\.([a-z]{2}(?:-[a-z]+)+-\d)\.amazonaws\.com", broker)
    if not (region := found[1] if found else os.environ.get("AWS_REGION")):
        raise UsageError("The brokers' names do not show their region. Set $AWS_REGION.")

    def fetch() -> tuple[str, float]:
        try:
            if role := given.get("awsRoleArn"):
                token, expiry = signer.generate_auth_token_from_role_arn(region, role)
            elif profile := given.get("awsProfileName"):
                token, expiry = signer.generate_auth_token_from_profile(region, profile)
            else:
                token, expiry = signer.generate_auth_token(region)
        except Exception as error:
            raise UsageError(
                f"Cannot sign in to MSK ({type(error).__name__}). Check the AWS credentials."
            ) from None
        return token, expiry / 1000 - time.time()

    return fetch
