"""Redaction of secrets in URLs, and in text that a server or a library may have quoted them in."""

import itertools
import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

REDACTED = "<redacted>"
MIN_FRAGMENT_LENGTH = 8  # a server may truncate a secret, so any substring this long is redacted
NAMED_SECRET = re.compile(
    r"""(?:token|key|secret|pass|auth|sig|jwt)\w*["']?\s*[:=]\s*["']?([^"'&\s,{}\[\]]+)""",
    re.IGNORECASE,
)
OPAQUE_TOKEN = re.compile(r"[\w+/=-]{16,}")
SCHEMELESS_ADDRESS = re.compile(
    r"(?:[^/]*@)?(?P<host>localhost|\[[\da-f:]+\]|[\w-]+(?:\.[\w-]+)+|[\w-]+(?=:\d))"
    r"(?P<port>:\d+)?(?P<rest>[/?#].*)?",
    re.IGNORECASE,
)


def redact_url(url: str) -> str:
    """Return the scheme, host and port of `url`. Any other component may contain a secret.

    >>> redact_url("wss://me:secret@example.com:9443/ws/secret?token=secret")
    'wss://example.com:9443'
    """
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host:
        return "<invalid URL>"
    host = f"[{host}]" if ":" in host else host
    return f"{parts.scheme}://{host}" + ("" if port is None else f":{port}")


def redact_path_or_url(text: str) -> str:
    """Redact `text` if it is a URL, with or without a scheme. Return a file path unchanged.

    >>> [*map(redact_path_or_url, ["example.com/ws?token=secret", "me:secret@broker", "in/a.csv"])]
    ['example.com/<redacted>', '<redacted>@broker', 'in/a.csv']
    """
    if "://" in text:
        return redact_url(text)
    if address := SCHEMELESS_ADDRESS.fullmatch(text):
        suffix = f"/{REDACTED}" if address["rest"] else ""
        return f"{address['host']}{address['port'] or ''}{suffix}"
    return re.sub(r"\?.*=.*", f"?{REDACTED}", re.sub(r"^[^/]*@", f"{REDACTED}@", text))


def find_url_secrets(url: str) -> list[str]:
    """Return the credentials in `url`, and the path segments and query values that may be secret.

    >>> find_url_secrets("wss://me:pw@example.com/ws/0123456789?depth=5&token=abc")
    ['0123456789', 'abc', 'me', 'pw']
    """
    parts = urlsplit(url)
    values = [*parts.path.split("/"), *(item.split("=", 1)[-1] for item in parts.query.split("&"))]
    secrets = [value for value in values if len(value) >= MIN_FRAGMENT_LENGTH]
    secrets += [*NAMED_SECRET.findall(parts.query), parts.username or "", parts.password or ""]
    return sorted({*secrets, *map(unquote, secrets)} - {""})


def find_header_secrets(headers: Mapping[str, str]) -> list[str]:
    """Return the words in the values of `headers` that are long, or named like credentials.

    >>> find_header_secrets({"Authorization": "Bearer abc", "X-Version": "2"})
    ['Bearer', 'abc']
    """
    return [
        word
        for name, value in headers.items()
        for word in re.findall(r"[^\s;=]+", value)
        if len(word) >= MIN_FRAGMENT_LENGTH or NAMED_SECRET.search(f"{name}={word}")
    ]


def find_message_secrets(message: str) -> list[str]:
    """Return the values in `message` that are named like credentials, or look like tokens.

    >>> find_message_secrets('{"op": "login", "apiKey": "abc", "args": ["0123456789abcdef"]}')
    ['abc', '0123456789abcdef']
    """
    return NAMED_SECRET.findall(message) + OPAQUE_TOKEN.findall(message)


def redact_text(text: str, secrets: Iterable[str]) -> str:
    """Replace `secrets` in `text`: a short one as a whole word, and a long one even in part.

    >>> redact_text("token 0123456789... of me is unnamed", ["0123456789abcdef", "me"])
    'token <redacted>... of <redacted> is unnamed'
    """
    is_secret, size = [False] * len(text), MIN_FRAGMENT_LENGTH
    for secret in filter(None, secrets):
        if len(secret) < size:
            pattern = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
            spans = [match.span() for match in re.finditer(pattern, text)]
        else:
            starts = range(len(text) - size + 1)
            spans = [(i, i + size) for i in starts if text[i : i + size] in secret]
        for start, end in spans:
            is_secret[start:end] = [True] * (end - start)
    runs = itertools.groupby(zip(is_secret, text, strict=True), key=lambda pair: pair[0])
    return "".join(
        REDACTED if is_hidden else "".join(character for _, character in run)
        for is_hidden, run in runs
    )
