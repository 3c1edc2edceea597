"""`NAME` or `NAME@URL`: which model, on which server. No message quotes the text, since it may hold a key."""

import os
import re
from dataclasses import dataclass
from ipaddress import ip_address

from httpx2 import URL, InvalidURL

from evenhand.errors import InputError

_START_OF_URL = re.compile(r"@(?=https?://)", re.IGNORECASE)
_ROUTE = re.compile(r"/(chat/completions|completions|messages)$")
_AZURE_DOMAINS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


@dataclass(frozen=True)
class Provider:
    kind: str
    home: URL
    key_variable: str
    url_variable: str
    """Where the provider's own client looks for another server."""


@dataclass(frozen=True)
class Address:
    provider: Provider
    model: str
    base: URL

    @property
    def name(self) -> str:
        return f"{self.provider.kind}:{self.model}" + ("" if self.base == self.provider.home else f"@{self.base}")

    @property
    def host(self) -> str:
        return self.base.netloc.decode()

    @property
    def is_home(self) -> bool:
        return (self.base.scheme, self.base.netloc) == (self.provider.home.scheme, self.provider.home.netloc)

    @property
    def is_azure(self) -> bool:
        return self.base.host.endswith(_AZURE_DOMAINS) or "api-version" in self.base.params

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.base.host).is_loopback
        except ValueError:
            return self.base.host == "localhost"

    def url(self, route: str) -> URL:
        return self.base.copy_with(path=f"{self.base.path.rstrip('/')}/{route}")


def parse_address(provider: Provider, reference: str) -> Address:
    """Splits `NAME` or `NAME@URL` into the model and its server, which by default is the provider's own."""
    model, *url = (part.strip() for part in _START_OF_URL.split(reference, maxsplit=1))
    usage = f"Write {provider.kind}:NAME, or {provider.kind}:NAME@URL with a URL such as http://localhost:8000/v1."
    if not model or "://" in model or not model.isprintable():
        raise InputError(f"The model's name is missing or malformed. {usage}")
    if url:
        return Address(provider, model, _base_url(url[0], usage))
    if "@" in model:
        raise InputError(f"What follows the @ must start with http:// or https://. {usage}")
    origin = f"{provider.home.scheme}://{provider.home.host}"
    # Whoever set it means another server, and the provider's variable then holds that server's key.
    if os.environ.get(provider.url_variable, "").rstrip("/").removesuffix("/v1") not in ("", origin):
        raise InputError(
            f"{provider.url_variable} is set, and evenhand does not follow it. "
            f"Name the server: {provider.kind}:NAME@URL, where {provider.home} is the provider's own."
        )
    return Address(provider, model, provider.home)


def _base_url(text: str, usage: str) -> URL:
    try:
        url = URL(text)
        is_valid = bool(url.host) and "%" not in url.host and 0 < (url.port or 1) < 2**16
    except (InvalidURL, UnicodeError):
        is_valid = False
    if not is_valid:
        raise InputError(f"The server's URL is not valid. {usage}")
    if url.userinfo or url.fragment or set(url.params) - {"api-version"}:
        raise InputError(
            "The URL is stored in the report, so it may hold no password, key or query other than api-version. "
            "Put the key in an environment variable, and name that: EVENHAND_KEYS=HOST=VARIABLE."
        )
    return url.copy_with(path=_ROUTE.sub("", url.path.rstrip("/")) or "/v1")
