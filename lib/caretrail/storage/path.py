"""A file or directory, local or at a URI, as the driver and as Spark address it."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from caretrail.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.fs import FileInfo, FileSystem

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class StoragePath:
    """`path` within a `pyarrow.fs` file system; `prefix` + `path` is the URI that Spark uses."""

    fs: "FileSystem"
    path: str
    prefix: str = "file://"

    @classmethod
    def from_path(cls, location: PathLike) -> Self:
        from pyarrow import fs  # not at the top: `--help` imports this module

        text = re.sub(r"^file:(//)?(?=/)|^dbfs:(?=/Volumes/)", "", os.fspath(location))
        if "://" not in text:
            path = os.path.abspath(os.path.expanduser(text))
            # On Databricks a volume is a local directory to Python, and Spark takes its path with no scheme.
            is_volume = path.startswith("/Volumes/") and "DATABRICKS_RUNTIME_VERSION" in os.environ
            return cls(fs.LocalFileSystem(), path, "" if is_volume else "file://")
        text = text.rstrip("/")
        try:
            file_system, path = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", text))
        except (ValueError, OSError) as error:
            raise InputError(f"{text} cannot be reached: {error}") from None
        return cls(file_system, path, text.removesuffix(path))

    def __truediv__(self, name: str) -> "StoragePath":
        return StoragePath(self.fs, posixpath.join(self.path, name), self.prefix)

    def __str__(self) -> str:
        return self.path if self.is_local else self.uri

    @property
    def is_local(self) -> bool:
        return self.prefix in ("file://", "")

    @property
    def uri(self) -> str:
        return self.prefix + self.path

    @property
    def literal_uri(self) -> str:
        """The URI for Spark's readers, which take every path as a glob."""
        return self.prefix + re.sub(r"([\\*?\[\]{}])", r"\\\1", self.path)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "StoragePath":
        return StoragePath(self.fs, posixpath.dirname(self.path), self.prefix)

    def resolve(self) -> "StoragePath":
        """Return this location with any symbolic links followed."""
        return StoragePath(self.fs, os.path.realpath(self.path), self.prefix) if self.is_local else self

    def iter_ancestors(self) -> Iterator["StoragePath"]:
        """Yield the directories that contain this location, nearest first."""
        location = self
        while location.parent.path not in ("", location.path):
            location = location.parent
            yield location

    def contains(self, other: "StoragePath") -> bool:
        """Return whether `other` is this location or lies below it, with symbolic links followed."""
        return f"{other.resolve().uri}/".startswith(f"{self.resolve().uri.rstrip('/')}/")

    def deny_other_users(self) -> None:
        """Remove the permissions of users outside the owner's group, where the file system has modes."""
        if self.prefix == "file://":
            with suppress(OSError):  # SMB and FUSE mounts may refuse chmod; their mount options then apply
                os.chmod(self.path, stat.S_IMODE(os.stat(self.path).st_mode) & ~stat.S_IRWXO)

    @property
    def info(self) -> "FileInfo":
        return self.fs.get_file_info(self.path)

    @property
    def is_directory(self) -> bool:
        return self.info.type.name == "Directory"

    def exists(self) -> bool:
        return self.info.type.name != "NotFound"

    def require_exists(self) -> Self:
        if not self.exists():
            raise InputError(f"{self} does not exist.")
        return self

    def _list_infos(self, *, recursive: bool) -> list["FileInfo"]:
        from pyarrow.fs import FileSelector

        infos = self.fs.get_file_info(FileSelector(self.path, allow_not_found=True, recursive=recursive))
        return sorted(infos, key=lambda info: info.path)

    def list_children(self) -> list["StoragePath"]:
        """List this directory, with any dangling symbolic links, which Arrow's listing omits."""
        if not self.is_local:
            return [self / info.base_name for info in self._list_infos(recursive=False)]
        try:
            return [self / name for name in sorted(os.listdir(self.path))]
        except FileNotFoundError:
            return []

    def list_files(self) -> list[str]:
        """List the files at any depth below this directory, as relative paths."""
        listing = self._list_infos(recursive=True)
        return [posixpath.relpath(info.path, self.path) for info in listing if info.is_file]

    def make_directory(self) -> None:
        self.fs.create_dir(self.path)

    def read_bytes(self) -> bytes:
        with self.fs.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def read_table(self) -> "pa.Table":
        """Read this Parquet file as an Arrow table, and verify its page checksums if it has any."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self.fs.open_input_file(self.path) as stream:
                return pq.ParquetFile(stream, page_checksum_verification=True).read()
        except pa.ArrowMemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{self} is corrupt or unreadable: {str(error).strip()}") from None

    def count_rows(self) -> int:
        """Read this Parquet file's row count from its footer."""
        import pyarrow.parquet as pq

        return pq.read_metadata(self.path, filesystem=self.fs).num_rows

    def open_for_writing(self) -> "pa.NativeFile":
        """Open this file as a binary stream, and create its directory if necessary."""
        self.parent.make_directory()
        return self.fs.open_output_stream(self.path, compression=None)

    def write_text(self, text: str) -> None:
        with self.open_for_writing() as stream:
            stream.write(text.encode())

    def copy_to(self, target: "StoragePath") -> None:
        with (
            self.fs.open_input_stream(self.path, compression=None) as source,
            target.open_for_writing() as stream,
        ):
            stream.upload(source)

    def move_to(self, target: "StoragePath") -> None:
        """Move this file within its file system, replacing the target."""
        target.parent.make_directory()
        self.fs.move(self.path, target.path)

    def remove(self) -> None:
        if self.info.is_file:
            self.fs.delete_file(self.path)
        elif self.exists():
            self.fs.delete_dir(self.path)
