"""Where a model came from, which is what its pickle holds: compiled code does not travel."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenon._errors import make_error
from tenon._native import private, public

# A larger file is named and not copied, so that processes share its pages.
_MOST_EMBEDDED_BYTES = 64 << 20


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Contents:
    """A model's own file. Weights in other files are looked for under `folder`."""

    contents: bytes
    folder: str | None

    def load(self, options: Mapping[str, Any]) -> Any:
        return public.load_from_memory(self.contents, options, self.folder)


@dataclass(frozen=True)
class NamedFile:
    """A file or a folder, with its size and time when it was loaded."""

    path: Path
    stamp: tuple[int, int]

    def load(self, options: Mapping[str, Any]) -> Any:
        if self.path.exists() and _stamp(self.path) != self.stamp:
            raise make_error("ModelError", f"{self.path} has changed since this model was loaded")
        return public.load(self.path, options)


@dataclass(frozen=True)
class SavedProgram:
    """The files that `Model.save` writes, by name."""

    files: dict[str, bytes]

    def load(self, options: Mapping[str, Any]) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            for name, contents in self.files.items():
                Path(folder, name).write_bytes(contents)
            return public.load(Path(folder, "model.tn"), options)


Portable = Contents | NamedFile | SavedProgram


@dataclass(frozen=True)
class Origin:
    """A traced model has neither a file nor contents."""

    options: Mapping[str, Any]
    file: NamedFile | None = None
    has_contents: bool = False
    folder: str | None = None

    @staticmethod
    def of_file(path: str | os.PathLike[str], options: Mapping[str, Any]) -> "Origin":
        place = Path(os.fsdecode(path)).absolute()
        file = NamedFile(place, _stamp(place))
        is_small = place.suffix in (".onnx", ".tn") and file.stamp[0] <= _MOST_EMBEDDED_BYTES
        return Origin(options, file, has_contents=is_small, folder=str(place.parent))

    def portable(self, handle: Any) -> Portable:
        if self.has_contents:
            return Contents(private.model_contents(handle), self.folder)
        if self.file:
            return self.file
        with tempfile.TemporaryDirectory() as folder:
            public.save_model(handle, Path(folder, "model.tn"))
            return SavedProgram({each.name: each.read_bytes() for each in Path(folder).iterdir()})
