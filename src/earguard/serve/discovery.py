"""The zeroconf (mDNS) announcement by which Home Assistant discovers the Wyoming server."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address

import psutil
from zeroconf import InterfaceChoice, ServiceInfo
from zeroconf.asyncio import AsyncZeroconf

_SERVICE_TYPE = "_wyoming._tcp.local."
_MAX_HOST_LABEL_LENGTH = 32


@asynccontextmanager
async def announce_wyoming(host: str, port: int) -> AsyncIterator[None]:
    """Announce the server within the context. `host` is the IP address to which its socket is bound."""
    is_wildcard = ip_address(host).is_unspecified
    # Home Assistant identifies a service by its name, so it must be the same after a restart.
    name = f"earguard-{socket.gethostname().partition('.')[0][:_MAX_HOST_LABEL_LENGTH]}-{port}"
    service_info = ServiceInfo(
        _SERVICE_TYPE,
        f"{name}.{_SERVICE_TYPE}",
        port=port,
        parsed_addresses=_list_interface_addresses(ip_address(host).version) if is_wildcard else [host],
        server=f"{name}.local.",
    )
    # Closing the responder withdraws the announcement.
    async with AsyncZeroconf(interfaces=InterfaceChoice.All if is_wildcard else [host]) as responder:
        await responder.async_register_service(service_info, allow_name_change=True)
        yield


def _list_interface_addresses(ip_version: int) -> list[str]:
    family = socket.AF_INET if ip_version == 4 else socket.AF_INET6
    addresses = [
        ip_address(entry.address)
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == family
    ]
    return [str(address) for address in addresses if not address.is_loopback and not address.is_link_local]
