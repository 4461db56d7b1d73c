"""A folder of files that are each written whole or not at all, through `pyarrow.fs`."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from pyarrow import fs

from ..spaces.errors import InputError

_UNFINISHED = ".unfinished-"


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem
    root: str

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        if "://" in str(location):
            raise InputError(f'"{location}": give a path on this machine, not a URI')
        return cls(fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(location)))

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound)

    def names(self, subfolder: str = "") -> list[str]:
        """What a subfolder holds, without hidden files."""
        return [name for name in self._list(subfolder) if not name.startswith(".")]

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_file(self.path(name)) as file:
            return bytes(file.read())

    def write(self, name: str, data: bytes) -> None:
        parent = self.path(name).rpartition("/")[0]
        self.filesystem.create_dir(parent)
        # Readers of a folder of Parquet files pass over this name.
        unfinished = f"{parent}/{_UNFINISHED}{uuid.uuid4().hex}"
        with self.filesystem.open_output_stream(unfinished, compression=None) as file:
            file.write(data)
        self.filesystem.move(unfinished, self.path(name))

    def delete(self, name: str) -> None:
        self.filesystem.delete_file(self.path(name))

    def delete_unfinished(self, subfolder: str) -> None:
        for name in self._list(subfolder):
            if name.startswith(_UNFINISHED):
                self.delete(f"{subfolder}/{name}")

    def _list(self, subfolder: str) -> list[str]:
        selector = fs.FileSelector(self.path(subfolder), allow_not_found=True)
        return sorted(info.base_name for info in self.filesystem.get_file_info(selector))
