"""Rules for every test and doctest: no network, and no files left in the checkout."""

import ipaddress
import socket
import sys

import matplotlib.pyplot as plt
import pytest

from docs.running import copy_data_to_cache
from tests.reference_data import require_reference_data


def is_local_host(host):
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host in (None, "", "localhost", socket.gethostname())
    return address.is_loopback or address.is_unspecified


def reject_network_access(event, arguments):
    """An audit hook that fails a test before it resolves or connects to another host."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        # Connecting a datagram socket sends nothing. Dask finds the local address that way.
        host = None if arguments[0].type == socket.SOCK_DGRAM else arguments[1][0]
    else:
        return
    if not is_local_host(host.decode() if isinstance(host, bytes) else host):
        pytest.fail(f"Tests must not use the network, but this one tried to reach {host!r}.")


sys.addaudithook(reject_network_access)


@pytest.fixture(autouse=True)
def isolate_doctest(request):
    """Run a doctest in an empty directory that is also the download cache."""
    if isinstance(request.node, pytest.DoctestItem):
        directory = request.getfixturevalue("tmp_path")
        monkeypatch = request.getfixturevalue("monkeypatch")
        monkeypatch.chdir(directory)
        monkeypatch.setattr("pooch.os_cache", lambda _: directory)
        if request.node.name.endswith(("datasets.zinc", "datasets.chromium")):
            require_reference_data()
            copy_data_to_cache(directory)
    yield
    plt.close("all")
