"""Which proxy serves an address. aiohttp's own rule would also read .netrc, and proxy loopback."""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str, variables: Mapping[str, str]) -> str | None:
    from urllib import request

    def setting(prefix: str) -> str:
        return (variables.get(f"{prefix}_proxy") or variables.get(f"{prefix.upper()}_PROXY", "")).strip()

    parts = urlsplit(url)
    proxy = setting(parts.scheme) or setting("all")
    if not proxy or is_loopback(parts.hostname or ""):
        return None
    host = parts.netloc.rpartition("@")[2]
    if request.proxy_bypass_environment(host, {"no": setting("no")}):  # type: ignore[attr-defined]
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
