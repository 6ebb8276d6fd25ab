"""The zeroconf announcement. The responder is a mock, so no multicast is sent."""

import asyncio
import socket
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock, Mock

import pytest

from earguard.serve.discovery import announce_wyoming
from earguard.serve.server import serve_protocols
from tests.helpers.servers import HOST


@pytest.fixture
def responder_class(monkeypatch):
    responder_class = MagicMock()
    responder_class.return_value.__aenter__.return_value = AsyncMock()
    monkeypatch.setattr("earguard.serve.discovery.AsyncZeroconf", responder_class)
    return responder_class


def get_announced_service(responder_class):
    return responder_class.return_value.__aenter__.return_value.async_register_service.call_args.args[0]


def serve_once(**options):
    with socket.create_server((HOST, 0)) as wyoming_socket:
        port = wyoming_socket.getsockname()[1]
        asyncio.run(serve_protocols(AsyncMock(), Mock(), Mock(), wyoming_socket, **options))
    return port


def test_serve_protocols_announces_nothing_by_default(responder_class):
    serve_once()
    responder_class.assert_not_called()


def test_serve_protocols_announces_and_withdraws_wyoming_port(responder_class):
    port = serve_once(announces_wyoming=True)
    service = get_announced_service(responder_class)
    assert service.type == "_wyoming._tcp.local."
    assert service.port == port
    assert service.parsed_addresses() == [HOST]
    responder_class.return_value.__aexit__.assert_awaited_once()


def test_announce_wyoming_wildcard_lists_routable_addresses(responder_class, monkeypatch):
    entries = [SimpleNamespace(family=socket.AF_INET, address=address) for address in (HOST, "192.0.2.7")]
    monkeypatch.setattr("psutil.net_if_addrs", lambda: {"interface": entries})

    async def announce_once():
        async with announce_wyoming("0.0.0.0", 10300):
            pass

    asyncio.run(announce_once())
    assert get_announced_service(responder_class).parsed_addresses() == ["192.0.2.7"]
