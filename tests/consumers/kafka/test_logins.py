"""A firm's own `client.properties`, and tokens."""

import base64
import json
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from online_lr.settings.connection import connection
from online_lr.settings.options import from_python
from tests.http_server import serving
from tests.support import frame
from tools.broker import PASSWORD, USERNAME

LOGIN = "org.apache.kafka.common.security.scram.ScramLoginModule required"
CONFIGS = {
    "SASL_SSL": f"""security.protocol=SASL_SSL
        sasl.mechanism = SCRAM-SHA-512
        sasl.jaas.config={LOGIN} \\
            username="{USERNAME}" password='{PASSWORD}';
        ssl.truststore.location=STORE
        ssl.truststore.password={PASSWORD}""",
    "SASL_PLAINTEXT": f"""# librdkafka's names
        security.protocol=sasl_plaintext
        sasl.mechanisms=PLAIN
        sasl.username={USERNAME}
        sasl.password=${{env:SECRET}}""",
    "MUTUAL": f"""security.protocol=SSL
        ssl.ca.location=AUTHORITY
        ssl.keystore.type=PKCS12
        ssl.keystore.location=STORE
        ssl.keystore.password={PASSWORD}""",
}


def assert_nowhere(secret, cli, caplog):
    written = [
        cli.messages.encode(),
        caplog.text.encode(),
        *map(Path.read_bytes, Path().glob("s/*")),
    ]
    assert not any(secret.encode() in each for each in written)


@pytest.mark.parametrize("listener", CONFIGS)
def test_a_properties_file_is_all_that_is_needed(cli, broker, topic, listener, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("SECRET", PASSWORD)
    text = (
        CONFIGS[listener]
        .replace("STORE", str(broker.store))
        .replace("AUTHORITY", str(broker.authority))
    )
    text += f"\nbootstrap.servers={broker.addresses[listener]}\ngroup.id=desk\n{PASSWORD}\n"
    Path("client.properties").write_text(text)
    topic.create().send(frame(30))
    command = f"refit {topic.name} --kafka-config client.properties --target y --state s"
    assert cli(command)["learned"] == 30 and "not honoured: group.id" in cli.messages
    assert_nowhere(PASSWORD, cli, caplog)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=GSSAPI", "GSSAPI cannot be honoured"),
        ("security.protocol=SSL\nssl.truststore.location=trust.jks", "keytool -importkeystore"),
        ("sasl.password=${NOT_SET}", "NOT_SET is not set"),
    ],
)
def test_what_cannot_be_honoured_is_named(cli, text, message):
    Path("trust.jks").write_bytes(b"\xfe\xed\xfe\xed")
    Path("client.properties").write_text(f"bootstrap.servers=127.0.0.1:1\n{text}")
    assert message in cli.fails("kafka t --kafka-config client.properties --target y")


def test_oauth_gets_its_token_from_an_endpoint(cli, broker, topic, monkeypatch, caplog):
    caplog.set_level("DEBUG")
    parts = {"alg": "none"}, {"sub": "desk", "iat": time.time() - 5, "exp": time.time() + 600}
    token = "".join(
        base64.urlsafe_b64encode(json.dumps(p).encode()).decode().rstrip("=") + "." for p in parts
    )

    def answer(path, headers, body):
        login = base64.b64decode(headers["Authorization"].split()[1])
        if (login, body) != (b"desk:s3cret", b"grant_type=client_credentials&scope=prices"):
            return 401, login
        return 200, json.dumps({"access_token": token, "expires_in": 600}).encode()

    topic.create().send(frame(30))
    with serving(answer, broker) as url:
        command = (
            f"refit {topic.name} --brokers {broker.addresses['SASL_SSL']} --target y --state s"
        )
        command += f" --tls-ca {broker.authority} --sasl OAUTHBEARER --username desk"
        command += f" --token-url {url}/token --token-scope prices"
        monkeypatch.setenv("KAFKA_PASSWORD", "mistyped")
        assert "gave no token (status 401)" in cli.fails(command)
        assert_nowhere("mistyped", cli, caplog)
        monkeypatch.setenv("KAFKA_PASSWORD", "s3cret")
        assert cli(command)["learned"] == 30
    assert_nowhere(token, cli, caplog)
    assert_nowhere("s3cret", cli, caplog)


def test_msk_gets_a_token_signed_for_the_brokers_region(monkeypatch):
    """Nothing connects: the token is only signed."""
    for name, value in {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": "made-up",
        "EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    given = {"brokers": "b-1.example.c2.kafka.eu-west-1.amazonaws.com:9098", "sasl": "AWS_MSK_IAM"}
    options = connection(from_python(given))
    signed = urlsplit(
        base64.urlsafe_b64decode(options["sasl_oauth_token_provider"].token() + "==").decode()
    )
    assert (options["security_protocol"], signed.hostname) == (
        "SASL_SSL",
        "kafka.eu-west-1.amazonaws.com",
    )
    assert parse_qs(signed.query)["Action"] == ["kafka-cluster:Connect"]
