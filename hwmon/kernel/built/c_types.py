"""What the generated runtime_types.py builds on. cffi makes the objects, and these describe them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Protocol, TypeVar, overload

Element = TypeVar("Element")


class CStructure:
    """A view of a C structure in memory, whose attributes read and write its fields."""

    c_name: ClassVar[str]


class CArray(Protocol[Element]):
    """A view of a C array. A slice needs both of its ends."""

    def __iter__(self) -> Iterator[Element]: ...
    @overload
    def __getitem__(self, index: int, /) -> Element: ...
    @overload
    def __getitem__(self, index: slice, /) -> "CArray[Element]": ...
    @overload
    def __setitem__(self, index: int, value: Element, /) -> None: ...
    @overload
    def __setitem__(self, index: slice, value: Sequence[Element], /) -> None: ...
