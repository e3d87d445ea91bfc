"""What the parts of a tracer call back, so that they need not import the class that owns them."""

from typing import Any, Protocol

from tenon._tracing.journal import Container, HostReader, Journal


class Tracing(HostReader, Protocol):
    """`Tracer` documents these."""

    journal: Journal

    def add_argument(self, example: Any, variable: str) -> Any: ...
    def add_slots(self, owner: Any, variable: str) -> Container: ...
    def wrap_constant(self, value: Any) -> Any: ...
    def recall(self, original: Any, variable: str) -> Any: ...
    def remember(
        self, original: Any, variable: str, stand_in: Any, must_differ: bool = True
    ) -> Any: ...
