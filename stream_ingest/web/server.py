"""Listens, and serves the pages from a thread."""

import ipaddress
import socket
import threading
from collections.abc import Sequence
from pathlib import Path

import uvicorn

from stream_ingest.config import load_config
from stream_ingest.errors import SetupError
from stream_ingest.web.guard import Guard
from stream_ingest.web.pages import Pages

_SHORTEST_TOKEN = 16


class Server:
    """Serves while its `with` block runs."""

    def __init__(
        self,
        config_file: Path,
        listen: str,
        token: str | None = None,
        hosts: Sequence[str] = (),
        group: str | None = None,
    ) -> None:
        if token and len(token) < _SHORTEST_TOKEN:
            raise SetupError(f"the token needs at least {_SHORTEST_TOKEN} characters; try: openssl rand -hex 16")
        options = ["-c", str(config_file.absolute()), *(["--group", group] if group else [])]
        pages = Pages(load_config(config_file, group), options)
        host, self._socket = _bind(listen, has_token=bool(token))
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/"
        settings = uvicorn.Config(
            Guard(pages.app, token, [host, *hosts]),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(settings)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), name="ui", daemon=True)

    def __enter__(self) -> Server:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join(5)


def _bind(listen: str, has_token: bool) -> tuple[str, socket.socket]:
    host, _, port = listen.rpartition(":")
    host = host.strip("[]") or "127.0.0.1"
    if not (port.isascii() and port.isdigit() and int(port) < 2**16):
        raise SetupError(f'--listen: "{listen}" needs a port, as in 127.0.0.1:8642')
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not has_token and not ipaddress.ip_address(address[0]).is_loopback:
            raise SetupError(
                f"--listen {listen} reaches beyond this machine, and rejects hold private data; "
                "set a token in STREAM_INGEST_UI_TOKEN"
            )
        return host, socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SetupError(f"cannot listen on {listen}: {error}; choose another address with --listen") from error
