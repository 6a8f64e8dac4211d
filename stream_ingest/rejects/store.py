"""The reject store: S3, GCS, Azure or a folder. A write that returns is durable, and any failure is an Outage."""

import os
import re
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import obstore.store
import zstandard
from obstore.exceptions import AlreadyExistsError, BaseError

from stream_ingest.config.schema import RejectsConfig
from stream_ingest.errors import Outage, RunError, SetupError
from stream_ingest.rejects.layout import COMPRESSED

_CLOUD_SCHEMES = ("s3", "s3a", "gs", "az", "azure", "abfs", "abfss", "adl")
# Callers retry with their own backoff, and must get back to their consumer group in between.
_RETRIES = {"max_retries": 2, "retry_timeout": timedelta(seconds=5)}
_SECRET_OPTION = re.compile("key|secret|token|password|sas|credential|proxy", re.IGNORECASE)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?\S+")
_STAGING = "_staging"
_THREADS = 24
_MOST_AHEAD = 500  # Of results whose size is known.
BYTES_AHEAD = 24 * 2**20


def concurrently[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], size: Callable[[Item], int] = lambda _: 0
) -> Iterator[Result]:
    """Like `map`, with requests in flight ahead of the reader. `size` bounds the bytes that wait for it."""
    pool = ThreadPoolExecutor(_THREADS, "store")
    ahead: deque[tuple[Future[Result], int]] = deque()
    waiting = 0
    try:
        for item in items:
            weight = size(item)
            while ahead and (len(ahead) >= (_MOST_AHEAD if weight else 2 * _THREADS) or waiting + weight > BYTES_AHEAD):
                waiting -= ahead[0][1]
                yield ahead.popleft()[0].result()
            ahead.append((pool.submit(work, item), weight))
            waiting += weight
        while ahead:
            yield ahead.popleft()[0].result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Store:
    """Keys are relative to the configured URL, with `/` between their segments. Safe to share among threads.

    An object whose key ends in `.zst` is compressed on its way in, and decompressed on its way out.
    """

    def __init__(self, config: RejectsConfig) -> None:
        self._secrets = list(_secret_values(config.options))
        self._folder: Path | None = None
        self._root = _URL_SECRETS.sub("", config.url).rstrip("/") if "://" in config.url else config.url.rstrip("/")
        url = urlsplit(config.url if "://" in config.url else "")
        if not url.scheme:
            self._folder = Path(config.url).absolute()
        elif url.scheme == "file":
            self._folder = Path(unquote(url.path))
        elif url.scheme in _CLOUD_SCHEMES:
            self._objects = self._open_cloud(config)
        else:
            raise SetupError(
                "rejects.url must be a folder or start with s3://, gs:// or az://; "
                'for a server such as MinIO, write "s3://bucket" and set endpoint in [rejects.options]'
            )

    def _open_cloud(self, config: RejectsConfig) -> Any:
        options = dict(config.options)
        client = dict(options.pop("client_options", {}))
        if "allow_http" in options:
            client["allow_http"] = options.pop("allow_http")
        if any("endpoint" in name.lower() and str(value).startswith("http://") for name, value in options.items()):
            client.setdefault("allow_http", True)
        try:
            open_url: Callable[..., Any] = obstore.store.from_url
            return open_url(config.url, client_options=client, retry_config=_RETRIES, **options)
        except (BaseError, ValueError, TypeError) as error:
            raise SetupError(f"[rejects]: {self._explain(error)}") from None

    @cached_property
    def _objects(self) -> Any:
        """A folder is opened at first use, because one that cannot be made yet is an outage."""
        return obstore.store.LocalStore(self._folder, mkdir=True)

    def url(self, key: str = "") -> str:
        return f"{self._root}/{key}" if key else self._root

    def put(self, key: str, data: bytes) -> None:
        data = _packed(key, data)
        with self._outages():
            if self._folder:
                _write_synced(self._folder, key, data, os.replace)
            else:
                self._objects.put(key, data)

    def create(self, key: str, data: bytes) -> bool:
        """Write unless the key exists, and say whether this call wrote it."""
        data = _packed(key, data)
        with self._outages():
            if self._folder:
                return _write_synced(self._folder, key, data, os.link)
            try:
                self._objects.put(key, data, mode="create", use_multipart=False)
            except AlreadyExistsError:
                return False
            return True

    def get(self, key: str) -> bytes | None:
        with self._outages():
            try:
                data = bytes(self._objects.get(key).bytes())
            except FileNotFoundError:
                return None
        try:
            return zstandard.decompress(data) if key.endswith(COMPRESSED) else data
        except zstandard.ZstdError:
            raise RunError(f"{self.url(key)} is damaged; restore it or delete it") from None

    def sizes(self, prefix: str) -> dict[str, int]:
        """The size of every object under a prefix of whole segments."""
        with self._outages():
            return {item["path"]: item["size"] for page in self._objects.list(prefix, chunk_size=1000) for item in page}

    def folders(self, prefix: str) -> list[str]:
        """The names directly under a prefix, in order."""
        with self._outages():
            found = self._objects.list_with_delimiter(prefix)["common_prefixes"]
            return sorted(path.rpartition("/")[2] for path in found)

    def list(self, prefix: str) -> list[str]:
        """Every key under a prefix of whole segments, in order."""
        return sorted(self.sizes(prefix))

    def delete(self, key: str) -> None:
        with self._outages(), suppress(FileNotFoundError):
            self._objects.delete(key)

    def discard_staged(self, older_than_seconds: float) -> None:
        """Remove the half-written files that a kill leaves in a folder. A writer that loses one has an Outage."""
        with self._outages():
            for path in self._folder.glob(f"{_STAGING}/file#*") if self._folder else ():
                with suppress(FileNotFoundError):
                    if time.time() - path.stat().st_mtime >= older_than_seconds:
                        path.unlink()

    def check(self) -> None:
        """Prove that objects can be written, read, listed and deleted, and that a create-only write is honoured."""
        key = f"_probe/{secrets.token_hex(8)}"
        self.create(key, b"first")
        self.create(key, b"second")
        found = self.get(key)
        self.list("_probe")
        self.delete(key)
        if found != b"first":
            raise SetupError(f"{self._root} ignores create-only writes, so a reject could be filed twice; upgrade it")

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            raise Outage("store", f"{self._root}: {self._explain(error)}") from None

    def _explain(self, error: Exception) -> str:
        text = str(error).partition("Debug source")[0]
        # A server's XML answer can echo the request's credentials, so only its code is kept.
        code = re.search(r"<Code>(\w+)</Code>", text)
        text = _URL_SECRETS.sub("", re.split(r"<\?xml|<Error>", text)[0]) + (code[1] if code else "")
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:500]


def _packed(key: str, data: bytes) -> bytes:
    return zstandard.ZstdCompressor(1, write_checksum=True).compress(data) if key.endswith(COMPRESSED) else data


def _secret_values(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _secret_values(value)
        elif value and isinstance(value, str) and _SECRET_OPTION.search(name):
            yield value


def _write_synced(root: Path, key: str, data: bytes, publish: Callable[[Path, Path], None]) -> bool:
    """obstore would publish a file before it is on disk, so that a power cut could leave an empty one."""
    path = root / key
    staged = root / _STAGING / f"file#{secrets.randbits(62)}"  # obstore leaves such names out of listings.
    _make_folder(path.parent)
    _make_folder(staged.parent)
    written = True
    try:
        with staged.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        publish(staged, path)
    except FileExistsError:
        written = False
    finally:
        staged.unlink(missing_ok=True)
    _sync_folder(path.parent)
    return written


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
