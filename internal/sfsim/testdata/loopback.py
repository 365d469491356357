"""Keeps a client on the simulator, whose address is the script's first argument."""
import sys

import requests

ADDR = sys.argv[1]
URL = f"http://{ADDR}"


class PlainHTTP(requests.adapters.HTTPAdapter):
    """simple-salesforce always writes https, and defaults to Salesforce's own hosts."""

    def send(self, request, *args, **kwargs):
        request.url = request.url.replace("https://", "http://", 1)
        if not request.url.startswith(URL + "/"):
            raise RuntimeError(f"refusing to contact {request.url}")
        return super().send(request, *args, **kwargs)


def session():
    s = requests.Session()
    s.trust_env = False
    for scheme in ("http://", "https://"):
        s.mount(scheme, PlainHTTP())
    return s


def equal(got, want):
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")
