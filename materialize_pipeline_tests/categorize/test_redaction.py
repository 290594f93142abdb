"""Redaction of credentials and email addresses. Every secret here is fictitious."""

import random
import string

import pytest

from materialize_pipeline.categorize.boilerplate import clean_title, extract_passages
from materialize_pipeline.categorize.redaction import REDACTED, redact_secrets

RANDOM_STRING = "q7Zr2LmX9vKd4TbW8nYc3HsJ6pFg1AeU5oRi"


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("mail {} today", "ann.lee+ci@mail.example.org"),
        ("Ann <{}>", "ann@163.example"),
        ("from {}.", "józef@przykład.example"),
        ("by {} again", "49699333+deploy[bot]@users.noreply.example.com"),
        ("see /users?name={}", "ann%40example.org"),
        ("leaked {} in CI", "ghp_" + RANDOM_STRING),
        ("leaked {} in CI", "ghp_" + "a" * 36),
        ("leaked {} in CI", "github_pat_11" + "A" * 30),
        ("use {}", "sk-proj-" + "abcdefgh" * 4),
        ("use {}", "sk_live_" + "abcdefgh" * 3),
        ("id {}, rotated", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("and {} too", "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"),
        ("slack {}", "xoxb-" + "1234567890-abcdefghijkl"),
        ("gitlab {}", "glpat-" + "x" * 20),
        ("jwt {}", "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
        ("bare {}", RANDOM_STRING),
        ("hex {}", "0123456789abcdef" * 2),
        ("postgres://{}@db.internal/shop", "app:hunter2"),
        ("postgres://{}@db.internal/shop", "app:p@ss/word"),
        ("redis://{}@localhost", ":hunter2"),
        ("https://hooks.slack.com/{}", "services/T000/B000/" + "X" * 24),
        ("https://example.org/?a=1&key={}", "opensesame"),
        ("DB_PASSWORD={} make", "opensesame"),
        ("export AWS_SECRET_ACCESS_KEY={}", "opensesame"),
        ("İİ password: {} then", "opensesame"),
        ("**Password:** {}", "opensesame"),
        ('{{"apiKey": {}}}', '"open sesame"'),
        ("client_secret: {}", "opensesame"),
        ("the password is {} for now", "hunter2"),
        ("the password was {}", "'open sesame'"),
        ("run --password {} -v", "opensesame"),
        ("token={}", "a" * 500),
        ("curl -u ann:{} host", "opensesame"),
        ("mysql -u root -p{} shop", "opensesame"),
        ("Authorization: Basic {}", "YW5uOnNlc2FtZQ=="),
        ("send Bearer {} along", "abc123def"),
        ("key:\n{}\nwas in git", "-----BEGIN RSA PRIVATE KEY-----\nabcd\nefgh\n-----END RSA PRIVATE KEY-----"),
        ("STRIPE_KEY={} make", "opensesame"),
        ("export MAPS_KEY_PROD={}", "'open sesame'"),
        ("DB_PASSWORD_2 = {}", "sesame"),
        ("stripe.key={}", "opensesame"),
        ("SENDGRID_KEY: {} then", "opensesame"),
        ('{{"stripeKey": {}}}', '"open sesame"'),
        ('{{\\"password\\":{}}}', '\\"sesame\\"'),
        ("config['secret'] = {}", "'sesame'"),
        ("<server><password>{}</password></server>", "open <sesame"),
        ('<wsse:Password Type="text"> {} </wsse:Password>', "sesame"),
        ("&lt;apiKey&gt;{}&lt;/apiKey&gt;", "sesame"),
        ('<add key="StripeKey" value={}/>', '"sesame"'),
        ('<property name="db.password">{}</property>', "sesame"),
        ('{{"name": "DB_PASSWORD", "value": {}}}', '"sesame"'),
        ("<key>password</key> <string>{}</string>", "sesame"),
        ("mysql -p{} shop", "'open sesame'"),
        ("mariadb -u root -p{} shop", "sesame"),
        ("sshpass -p {} ssh host", "sesame"),
        ("docker login -u ann -p {}", "sesame"),
        ("redis-cli -h db -a {} ping", "sesame"),
        ("sqlcmd -U sa -P {}", "sesame"),
        ("keytool -list -storepass {}", "sesame"),
        ("deploy --verbose --api-key {}", "sesame"),
        ("CREATE USER ann IDENTIFIED BY {};", "'sesame'"),
        ("card {} 12/26", "4111 1111 1111 1111"),
        ("order 4000 {}.", "5555-5555-5555-4444"),
        ("card={}", "4242424242424242"),
        ("amex {}", "3782 822463 10005"),
        ("pay {} now", "DE89 3704 0044 0532 0130 00"),
        ("pay {} FROM here", "BE68 5390 0754 7034"),
        ("iban:{}", "NL91ABNA0417164300"),
        ("customer {}", "078-05-1120"),
        ("SSN: {}", "078051120"),
        ("ring {} today", "+1 (415) 555-0132"),
        ("ring {}.", "+44 20 7946 0958"),
        ("ring {}", "+4915112345678"),
        ("ring {}", "(415) 555-0132"),
        ("ring {}", "415.555.0132"),
        ("ring {}", "020 7946 0958"),
        ("ring {}", "06 12 34 56 78"),
        ("phone number is {}", "415 555 0132"),
        ("cut off {}", "-----BEGIN OPENSSH PRIVATE KEY-----\nabcd"),
    ],
)
def test_only_the_secret_is_redacted(template, secret):
    assert redact_secrets(template.format(secret)) == template.format(REDACTED)
    assert redact_secrets(template.format(REDACTED)) == template.format(REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "auth: fix the password reset page",
        "fix(auth): the token is expired after logout",
        "Fix the password reset flow, see login <user> <password> and the --api-key option",
        "primary_key=True, SORT_KEY=name, TOKEN_TTL=3600, STRIPE_KEY=$STRIPE_KEY, <key>CFBundleName</key>",
        "Add --ssl-key (#2792), CERT_KEY=cluster.key, dsn: '__DSN__' and tags[MEASURED_KEY] = 1",
        "docker run -p 8080:80 and mkdir -p build",
        "Release 1.0.0+20130313144700, 120.0.6099.1234 on 2026-03-01 10:00:00 +0100 or 01-02-2026 10:15",
        "Revert 9fceb02d0ae5, #1234567, PAY-1234567, 192.168.100.1000, sizes 256 512 1024, +12345 -67890",
        "order 4111 1111 1111 1112, DE89 3704 0044 0532 0130 01, at 1700000000004, 0.4111111111111111",
        "Support bearer authentication",
        "Set the secret key in tests",
        "release: plugin-vue@2.0.0-beta.1, actions/checkout@v4 and @scope/pkg@latest",
        "patches/chokidar@3.6.0.patch, img/logo@2x.png",
        "Rename AbstractSingletonProxyFactoryBean and getHTTP2ConnectionPoolSizeV2",
        "packages/vite/src/node/__tests__/utils.spec.ts, db/migrate/20240101120000_add_v2_index.rb",
        "Fix CVE-2021-44228 in x86_64-unknown-linux-gnu builds",
        "Read npm_config_user_agent_string and sort with key=len",
        "https://example.org/acme/shop/pull/19586#discussion_r1982805459 thanks @ann",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert redact_secrets(text) == text


def test_at_least_97_percent_of_random_secrets_without_a_known_prefix_are_redacted():
    rng = random.Random(0)
    secrets = ["".join(rng.choices(string.ascii_letters + string.digits, k=32)) for _ in range(1000)]
    assert sum(redact_secrets(secret) == REDACTED for secret in secrets) >= 970


@pytest.mark.parametrize(
    ("prefix", "secret"), [("", "ann.lee@example.org"), ("", "ghp_" + RANDOM_STRING), ("password=", "zq" * 8)]
)
def test_truncation_never_leaves_part_of_a_secret(prefix, secret):
    template = f"{'word ' * 10}{prefix}{{}} {'word ' * 100}"
    text = template.format(secret)
    for max_length in range(40, 110):
        [passage] = extract_passages(text, max_length)
        for output in (passage, clean_title(text, max_length)):
            assert secret[-12:-6] not in output
            assert template.format(REDACTED).startswith(output)
            assert len(output) >= max_length - len(prefix + REDACTED)


def test_invisible_characters_do_not_prevent_redaction():
    assert clean_title("Ask ann\u200b@example.org\x1b now", 80) == f"Ask {REDACTED} now"


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "fragment",
    [
        "a",
        "a.",
        "a@",
        "a@a.",
        "://a:",
        "token",
        "token ",
        "key=",
        "<!--",
        "#1 ",
        "(#1,",
        " -u ",
        "sk-",
        "A1",
        "A_KEY=",
        "<password>",
        "<a></b>",
        "mysql -",
        "1 ",
        "4111 ",
        "+1",
        "DE89",
        "name=a value=",
        "\\",
        "key:'",
    ],
)
def test_long_repetitive_text_causes_no_catastrophic_backtracking(fragment):
    text = fragment * (200_000 // len(fragment)) + "!"
    assert redact_secrets(text)
    assert sum(map(len, extract_passages(text, 500))) <= 500
    assert len(clean_title(text, 160)) <= 160
