"""`ui`: the errors browser."""

from typing import TYPE_CHECKING, Annotated

import typer

from stream_ingest.cli.common import DEFAULT_CONFIG, ConfigFile, Group
from stream_ingest.errors import import_extra

if TYPE_CHECKING:
    from stream_ingest.web.server import Server


def ui(
    config_file: ConfigFile = DEFAULT_CONFIG,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Any host but loopback needs a token. Port 0 picks a free one.")
    ] = "127.0.0.1:8642",
    token: Annotated[
        str | None,
        typer.Option(
            envvar="STREAM_INGEST_UI_TOKEN",
            metavar="TEXT",
            help="The password to ask for. Prefer the variable, since other users can read a command line.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Another name that browsers reach it by. Repeatable.")
    ] = None,
    group: Group = None,
) -> None:
    """Browse runs and rejects. It changes nothing."""
    from stream_ingest.logs import configure_logging
    from stream_ingest.worker.signals import Controls

    configure_logging("warning")
    controls = Controls()
    with server_class()(config_file, listen, token, allow_host or [], group) as server:
        controls.listen()
        print(f"The errors browser is at {server.url} (Ctrl-C stops it)", flush=True)
        controls.stop.wait()


def server_class() -> type[Server]:
    """Raises SetupError without the extra."""
    found: type[Server] = import_extra("stream_ingest.web.server", "ui").Server
    return found
