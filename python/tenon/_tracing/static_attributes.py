"""The attributes of classes and functions. No proxy sees a change to them, so it is refused."""

from typing import Any

from tenon._context import refusal
from tenon._tracing.script import ABSENT


def _attributes(owner: Any) -> dict[str, Any]:
    """Without those that Python itself adds on first use, such as `__annotations__`."""
    return {name: value for name, value in vars(owner).items() if not name.startswith("__")}


class StaticAttributes:
    def __init__(self) -> None:
        self._watched: dict[int, tuple[Any, dict[str, Any]]] = {}

    def watch(self, owner: Any) -> None:
        if id(owner) not in self._watched:
            self._watched[id(owner)] = owner, _attributes(owner)

    def undo(self) -> list[str]:
        """Puts every attribute back, and names those that had changed."""
        changed = []
        for owner, before in self._watched.values():
            now = _attributes(owner)
            for name in sorted(before.keys() | now.keys()):
                if before.get(name, ABSENT) is now.get(name, ABSENT):
                    continue
                changed.append(f"{getattr(owner, '__name__', 'function')}.{name}")
                if name in before:
                    setattr(owner, name, before[name])
                else:
                    delattr(owner, name)
        return changed

    def require_unchanged(self) -> None:
        if changed := self.undo():
            raise refusal(
                f"{changed[0]} is an attribute of a class or a function, so it is set only once",
                "keep what changes in a dict, an instance or a tenon.Ref",
            )
