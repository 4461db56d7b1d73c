"""Files on a disk or on S3, through `pyarrow.fs`. Each is written whole or not at all."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pyarrow import fs

from ..spaces.errors import InputError, StorageError

_UNFINISHED = ".unfinished-"
_S3 = "s3://"
# File times are this coarse on some disks, so a file written later may change unnoticed.
SETTLING_SECONDS = 2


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
def reaching(location: str, verb: str) -> Iterator[tuple[fs.FileSystem, str]]:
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
    with reaching(location, "reach") as (filesystem, path):
        return filesystem.get_file_info(path).type


def is_file(location: str) -> bool:
    return bool(_kind(location) == fs.FileType.File)


def is_folder(location: str) -> bool:
    return bool(_kind(location) == fs.FileType.Directory)


def read(location: str) -> bytes:
    if not location.startswith(_S3):
        return Path(location).read_bytes()
    with (
        reaching(location, "read") as (filesystem, path),
        filesystem.open_input_file(path) as file,
    ):
        return bytes(file.read())


def size(location: str) -> int:
    with reaching(location, "reach") as (filesystem, path):
        return int(filesystem.get_file_info(path).size or 0)


def stamps(locations: Sequence[str]) -> list[str | None]:
    """For each file a text that changes whenever the file does; None where that is not sure."""
    settled = time.time_ns() - int(SETTLING_SECONDS * 1e9)
    # One listing of a folder costs far less than a request for each of its objects.
    folders = {each.rpartition("/")[0] for each in locations if each.startswith(_S3)}
    objects = {_S3 + info.path: info for folder in folders for info in _entries(folder)}

    def stamp(location: str) -> str | None:
        if location.startswith(_S3):
            if (info := objects.get(location)) is None or not info.is_file:
                return None
            marks, changed = (info.size, os.environ.get("AWS_ENDPOINT_URL")), info.mtime_ns
        else:
            try:
                stat = os.stat(location)
            except (OSError, ValueError) as error:
                return f"{location}: {error}"
            # Unlike the time of modification, a program cannot set the time of change back.
            marks, changed = (stat.st_size, f"{stat.st_ino} {stat.st_mtime_ns}"), stat.st_ctime_ns
        return f"{location} {marks} {changed}" if changed < settled else None

    return [stamp(location) for location in locations]


def _entries(location: str) -> list[fs.FileInfo]:
    with reaching(location, "list") as (filesystem, path):
        return list(filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True)))


def names(location: str) -> list[str]:
    """What a folder holds; nothing if there is no such folder."""
    if location.startswith(_S3):
        return [info.base_name for info in _entries(location)]
    try:
        return os.listdir(location)
    except (OSError, ValueError):
        return []


def walk(location: str) -> list[str]:
    """Every file below a folder, relative to it and in order of name, without hidden ones."""
    if location.startswith(_S3):
        with reaching(location, "list") as (filesystem, path):
            found = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
        below = [info.path[len(path) + 1 :] for info in found if info.is_file]
        return sorted(name for name in below if not any(map(_is_hidden, name.split("/"))))
    return sorted(_walk_disk(Path(location), ()))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "@eaDir", "$RECYCLE.BIN"))


def _walk_disk(folder: Path, above: tuple[Path, ...]) -> Iterator[str]:
    """Links are followed, unless they lead in a circle."""
    if (real := folder.resolve()) not in above:
        for entry in list(os.scandir(folder)):
            if _is_hidden(entry.name):
                continue
            if entry.is_dir():
                below = _walk_disk(folder / entry.name, (*above, real))
                yield from (f"{entry.name}/{name}" for name in below)
            elif entry.is_file() or entry.is_symlink():
                yield entry.name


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
        with reaching(self.path(name), "write") as (filesystem, path):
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
            reaching(self.path(name), "delete") as (filesystem, path),
        ):
            filesystem.delete_file(path)

    def delete_folder(self, subfolder: str) -> None:
        if is_folder(self.path(subfolder)):
            with reaching(self.path(subfolder), "delete") as (filesystem, path):
                filesystem.delete_dir(path)

    def delete_unfinished(self, subfolder: str) -> None:
        for name in self._list(subfolder) if self.is_on_disk else ():
            if name.startswith(_UNFINISHED):
                self.delete(f"{subfolder}/{name}")

    def _list(self, subfolder: str) -> list[str]:
        return sorted(info.base_name for info in _entries(self.path(subfolder)))
