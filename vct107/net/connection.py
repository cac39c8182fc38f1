"""Make connections that keep a deadline for the whole transfer, and check an address before they use it.

A timeout of `requests` holds for one read, so a host that sends a byte a second is never cut off. And a
name that is checked first and resolved again to connect can resolve to something else the second time.
"""

import http.client
import io
import socket
import ssl
import threading
import time
from typing import Any

import requests.adapters
import urllib3
from urllib3.exceptions import ConnectTimeoutError
from urllib3.util.ssl_match_hostname import CertificateError

from vct107.net import address
from vct107.net.setup import ProxyHandshakeError, TunnelError


class _Transfer(threading.local):
    """Hold the limits of the request that this thread is making."""

    deadline: float
    stall_s: float
    public_only: bool


transfer = _Transfer()


class _TimedReader(io.RawIOBase):
    """Read from a socket until the transfer's deadline."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket, self._file = sock, sock.makefile("rb", buffering=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left_s := transfer.deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        if (wait_s := min(left_s, transfer.stall_s)) != self._socket.gettimeout():
            self._socket.settimeout(wait_s)  # A system call, which lets another thread take the GIL.
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self.fp.close()
        self.fp = io.BufferedReader(_TimedReader(sock), 65_536)


class _Connection(urllib3.connection.HTTPConnection):
    """Connect, for a stranger's URL, only to the addresses that have been checked."""

    response_class = _Response

    def _new_conn(self) -> socket.socket:
        if not transfer.public_only or self.proxy:
            return super()._new_conn()
        name = self._dns_host
        *others, last = address.public_addresses(name)
        try:
            for self._dns_host in others:
                try:
                    return super()._new_conn()
                except ConnectTimeoutError:  # Any failure to connect; the next address may answer.
                    continue
            self._dns_host = last
            return super()._new_conn()
        finally:
            self._dns_host = name  # The certificate and the Host header need the name.


class _TlsConnection(_Connection, urllib3.connection.HTTPSConnection):
    """Connect with TLS, and mark a proxy's failures. urllib3's `ProxyError` also covers a host's reset."""

    def _connect_tls_proxy(self, hostname: str, sock: socket.socket) -> ssl.SSLSocket:
        try:
            return super()._connect_tls_proxy(hostname, sock)
        except (OSError, CertificateError) as error:
            raise ProxyHandshakeError from error

    def _tunnel(self) -> None:
        try:
            super()._tunnel()
        except (OSError, http.client.HTTPException) as error:
            raise TunnelError from error


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _TlsPool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


class Adapter(requests.adapters.HTTPAdapter):
    """Let `requests` use these connections."""

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options)
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _TlsPool}

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        manager = super().proxy_manager_for(proxy, **options)
        if isinstance(manager, urllib3.ProxyManager):  # A SOCKS proxy needs its own connections.
            manager.pool_classes_by_scheme = self.poolmanager.pool_classes_by_scheme
        return manager
