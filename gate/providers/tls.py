"""Reading the trusted certificates once, and only for a secure address: each reading takes some 50 ms."""

import importlib
import os
import ssl
from functools import cache

_BUNDLE = "SSL_CERT_FILE"


@cache
def import_aiohttp() -> None:
    """On import it reads them twice, for contexts that `secure_context` stands in for."""
    bundle = os.environ.get(_BUNDLE)
    os.environ[_BUNDLE] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if bundle is None:
            del os.environ[_BUNDLE]
        else:
            os.environ[_BUNDLE] = bundle


@cache
def secure_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context
