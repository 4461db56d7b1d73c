"""Files on a disk or on S3, through `pyarrow.fs`. Each is written whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pyarrow import fs

from ..spaces.errors import InputError, StorageError

_UNFINISHED = ".unfinished-"
_S3 = "s3://"


def locate(location: str | Path) -> str:
    """An absolute path, or an `s3://` URI."""
    text = os.fspath(location)
    if "://" not in text:
        return os.path.abspath(os.path.expanduser(text))
    if not text.startswith(_S3) or "@" in text.split("/")[2]:
        # The text is not repeated, since it may hold a password.
        raise InputError(
            "a URI must have the form s3://bucket/key. Credentials come from each node's "
            "environment, and another endpoint from AWS_ENDPOINT_URL."
        )
    return text.rstrip("/")


@cache
def _bucket(name: str) -> fs.FileSystem:
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=(region or "us-east-1") if endpoint else fs.resolve_s3_region(name),
        connect_timeout=3,
        request_timeout=30,
        allow_delayed_open=True,  # a small file is then one request
    )


@contextmanager
def _reaching(location: str, verb: str) -> Iterator[tuple[fs.FileSystem, str]]:
    try:
        if location.startswith(_S3):
            yield _bucket(location.split("/")[2]), location.removeprefix(_S3)
        else:
            yield fs.LocalFileSystem(), location
    except FileNotFoundError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise StorageError(f"cannot {verb} {location}: {cause}") from error


def _kind(location: str) -> fs.FileType:
    with _reaching(location, "reach") as (filesystem, path):
        return filesystem.get_file_info(path).type


def is_file(location: str) -> bool:
    return bool(_kind(location) == fs.FileType.File)


def is_folder(location: str) -> bool:
    return bool(_kind(location) == fs.FileType.Directory)


def read(location: str) -> bytes:
    if not location.startswith(_S3):
        return Path(location).read_bytes()
    with (
        _reaching(location, "read") as (filesystem, path),
        filesystem.open_input_file(path) as file,
    ):
        return bytes(file.read())


def walk(location: str) -> list[str]:
    """Every file below a folder, relative to it and in order of name, without hidden ones."""
    if location.startswith(_S3):
        with _reaching(location, "list") as (filesystem, path):
            found = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
        names = [info.path[len(path) + 1 :] for info in found if info.is_file]
    else:
        names = list(_walk_disk(Path(location), ()))
    return sorted(name for name in names if not any(map(_is_hidden, name.split("/"))))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _walk_disk(folder: Path, above: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, unless they lead in a circle."""
    if (real := folder.resolve()) not in above:
        for entry in list(os.scandir(folder)):
            if not entry.is_dir():
                yield entry.name
            elif not _is_hidden(entry.name):
                below = _walk_disk(folder / entry.name, (*above, real))
                yield from (f"{entry.name}/{name}" for name in below)


@dataclass(frozen=True)
class Folder:
    """Holds only its location, so that sending it to a worker sends no credentials."""

    root: str

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        return cls(locate(location))

    @property
    def is_on_disk(self) -> bool:
        return not self.root.startswith(_S3)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}".rstrip("/")

    def names(self, subfolder: str = "") -> list[str]:
        """What a subfolder holds, without hidden files."""
        return [name for name in self._list(subfolder) if not name.startswith(".")]

    def read(self, name: str) -> bytes:
        return read(self.path(name))

    def read_if_there(self, name: str) -> bytes | None:
        try:
            return self.read(name)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def exists(self, name: str) -> bool:
        return is_file(self.path(name))

    def write(self, name: str, data: bytes) -> None:
        with _reaching(self.path(name), "write") as (filesystem, path):
            # An object appears on S3 only when it is whole. On a disk that takes a rename.
            parent, target = path.rpartition("/")[0], path
            if self.is_on_disk:
                filesystem.create_dir(parent)
                path = f"{parent}/{_UNFINISHED}{uuid.uuid4().hex}"
            try:
                with filesystem.open_output_stream(path, compression=None) as file:
                    file.write(data)
                if self.is_on_disk:
                    filesystem.move(path, target)
            finally:
                if self.is_on_disk:
                    Path(path).unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        with (
            suppress(FileNotFoundError),
            _reaching(self.path(name), "delete") as (filesystem, path),
        ):
            filesystem.delete_file(path)

    def delete_folder(self, subfolder: str) -> None:
        if is_folder(self.path(subfolder)):
            with _reaching(self.path(subfolder), "delete") as (filesystem, path):
                filesystem.delete_dir(path)

    def delete_unfinished(self, subfolder: str) -> None:
        for name in self._list(subfolder) if self.is_on_disk else ():
            if name.startswith(_UNFINISHED):
                self.delete(f"{subfolder}/{name}")

    def _list(self, subfolder: str) -> list[str]:
        with _reaching(self.path(subfolder), "list") as (filesystem, path):
            found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return sorted(info.base_name for info in found)
