"""Where a model came from, which is what its pickle holds: compiled code does not travel."""

import copy
import glob
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tenon._errors import make_error
from tenon._native import private, public

# A larger file is named and not copied, so that processes share its pages.
_MOST_EMBEDDED_BYTES = 64 << 20


Stamps = dict[Path, tuple[int, int]]  # The size and the time of each of some files.


def _stamps(paths: Iterable[Path]) -> Stamps:
    return {
        path: (path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.is_file()
    }


def _require_unchanged(stamps: Stamps) -> None:
    for path, stamp in _stamps(stamps).items():
        if stamp != stamps[path]:
            raise make_error("ModelError", f"{path} has changed since this model was loaded")


@dataclass(frozen=True)
class Contents:
    """A model's own file. Weights in other files are looked for under `folder`."""

    contents: bytes
    folder: str | None
    stamps: Stamps

    def load(self, options: Mapping[str, Any]) -> Any:
        _require_unchanged(self.stamps)
        return public.load_from_memory(self.contents, options, self.folder)


@dataclass(frozen=True)
class NamedFile:
    """A file or a folder."""

    path: Path
    stamps: Stamps

    def load(self, options: Mapping[str, Any]) -> Any:
        _require_unchanged(self.stamps)
        return public.load(self.path, options)

    def others(self) -> Stamps:
        return {path: stamp for path, stamp in self.stamps.items() if path != self.path}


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

    def __post_init__(self) -> None:
        """The caller may go on to change its dicts and lists."""
        object.__setattr__(self, "options", copy.deepcopy(dict(self.options)))

    @staticmethod
    def of_file(path: str | os.PathLike[str], options: Mapping[str, Any]) -> "Origin":
        """Exporters name a file of weights by adding to the model's own name."""
        place = Path(os.fsdecode(path)).absolute()
        parts = (
            place.glob("*") if place.is_dir() else place.parent.glob(f"{glob.escape(place.name)}*")
        )
        is_small = place.suffix in (".onnx", ".tn") and place.stat().st_size <= _MOST_EMBEDDED_BYTES
        file = NamedFile(place, _stamps(parts))
        return Origin(options, file, has_contents=is_small, folder=str(place.parent))

    def portable(self, handle: Any) -> Portable:
        if self.has_contents:
            others = self.file.others() if self.file else {}
            return Contents(private.model_contents(handle), self.folder, others)
        if self.file:
            return self.file
        with tempfile.TemporaryDirectory() as folder:
            public.save_model(handle, Path(folder, "model.tn"))
            return SavedProgram({each.name: each.read_bytes() for each in Path(folder).iterdir()})
