"""Cells that hold other Cells, in order or by name."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from cellcraft.nn.cell import Cell, changes, check_cell, check_name
from cellcraft_kernel.errors import InvalidIndexError, InvalidTypeError, UnsupportedError


class Container(Cell):
    """A list of Cells. A member without a name of its own is named by its present position.

    The names are worked out when they are next needed, so a run of edits takes linear time.
    """

    _members: list[tuple[str | None, Cell]]
    _named: dict[str, Cell] | None
    _is_slice = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        container = super().__new__(cls, *args, **kwargs)
        vars(container).update(_members=[], _named=None)
        return container

    @property
    def _cells(self) -> dict[str, Cell]:  # type: ignore[override]
        if (named := self._named) is None:
            named = vars(self)["_named"] = dict(zip(self._names(), self, strict=True))
            named.update(vars(self)["_cells"])
        return named

    def _names(self) -> list[str]:
        taken = {name for name, _ in self._members}
        names, number = [], 0
        for position, (name, _) in enumerate(self._members):
            if name is None:
                number = max(number, position)
                while str(number) in taken:
                    number += 1
                name, number = str(number), number + 1
            names.append(name)
        return names

    def _changed(self) -> None:
        vars(self).update(_named=None, _keys=None)
        changes.count += 1

    def _accept(self, candidate: object) -> Cell:
        cell = check_cell(candidate, self)
        self._adopt(cell)
        return cell

    def _register(self, name: str, held: object, value: object) -> None:
        super()._register(name, held, value)
        attributes = vars(self)["_cells"]
        attributes.pop(name, None)
        if isinstance(value, Cell):
            attributes[name] = value
        self._changed()

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and name in self._cells:
            return self._cells[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Cell) and name in self._cells and name not in vars(self):
            self[self._names().index(name)] = value
        else:
            super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_members": list(state["_members"]), "_named": None})

    def _names_its_members(self) -> bool:
        return not self._is_slice or self._place.find(self) is not None

    def _position(self, index: Any, may_be_the_end: bool = False) -> int:
        owner, count = type(self).__name__, len(self)
        try:
            position: int = operator.index(index)
        except TypeError:
            raise InvalidTypeError(
                f"A position in a {owner} is a whole number, not {index!r:.80}."
            ) from None
        if not -count <= position < count + may_be_the_end:
            raise InvalidIndexError(f"This {owner} has {count} Cells, and no position {position}.")
        return position + count if position < 0 else position

    def __len__(self) -> int:
        return len(self._members)

    def __iter__(self) -> Iterator[Cell]:
        return (cell for _, cell in self._members)

    @overload
    def __getitem__(self, index: int) -> Cell: ...
    @overload
    def __getitem__(self, index: slice) -> Container: ...
    def __getitem__(self, index: int | slice) -> Cell:
        if not isinstance(index, slice):
            return self._members[self._position(index)][1]
        part = self._slice(index)
        vars(part).update(_is_slice=True, _training=self._training)
        return part

    def _slice(self, index: slice) -> Container:
        raise NotImplementedError

    def __setitem__(self, index: int, cell: Cell) -> None:
        position = self._position(index)
        self._members[position] = self._members[position][0], self._accept(cell)
        self._changed()

    def __delitem__(self, index: int | slice) -> None:
        del self._members[index if isinstance(index, slice) else self._position(index)]
        self._changed()

    def insert(self, index: int, cell: Cell) -> None:
        self._members.insert(self._position(index, may_be_the_end=True), (None, self._accept(cell)))
        self._changed()

    def insert_child_to_cell(self, child_name: str, child_cell: Cell) -> None:
        if check_name(child_name) in self._cells:
            setattr(self, child_name, check_cell(child_cell, self))
        else:
            self._members.append((child_name, self._accept(child_cell)))
            self._changed()

    def append(self, cell: Cell) -> Self:
        self.insert(len(self), cell)
        return self

    def extend(self, cells: Iterable[Cell]) -> Self:
        if not isinstance(cells, Iterable):
            raise InvalidTypeError(
                f"{type(self).__name__} expects a list of Cells, not a {type(cells).__name__}."
            )
        self._members.extend([(None, self._accept(cell)) for cell in cells])
        self._changed()
        return self

    def __iadd__(self, cells: Iterable[Cell]) -> Self:
        return self.extend(cells)


class CellList(Container):
    """Holds Cells for its parent's `construct` to call, in a loop or one by one."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)

    def _slice(self, index: slice) -> CellList:
        return CellList([cell for _, cell in self._members[index]])

    def construct(self, *inputs: Any) -> Any:
        raise UnsupportedError(
            "A CellList only holds Cells. Call them in a loop, or use a SequentialCell."
        )


class SequentialCell(Container):
    """Calls its Cells in order, each on the result of the one before.

    It takes the Cells themselves, a list of them, or a dict that names them.
    """

    def __init__(self, *args: Cell | Iterable[Cell] | Mapping[str, Cell]) -> None:
        super().__init__()
        cells: Any = args[0] if len(args) == 1 and not isinstance(args[0], Cell | type) else args
        if isinstance(cells, Mapping):
            self._members.extend((check_name(key), self._accept(c)) for key, c in cells.items())
            self._changed()
        else:
            self.extend(cells)

    def _slice(self, index: slice) -> SequentialCell:
        """The members keep their names, as in MindSpore, so that checkpoints still fit."""
        return SequentialCell(dict(list(zip(self._names(), self, strict=True))[index]))

    def construct(self, input_data: Any) -> Any:
        for cell in self:
            input_data = cell(input_data)
        return input_data


class CellDict(Cell):
    """Holds Cells by name, for its parent's `construct` to call."""

    def __init__(
        self, cells: Mapping[str, Cell] | Iterable[tuple[str, Cell]] = (), auto_prefix: bool = True
    ) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def __getitem__(self, key: str) -> Cell:
        return self._cells[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        # Not as an attribute, since a key such as "keys" would hide a method.
        self._adopt(check_cell(cell, self))
        self._register(check_name(key), None, cell)
        changes.count += 1

    def __delitem__(self, key: str) -> None:
        self._register(key, self._cells[key], None)
        changes.count += 1

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def keys(self) -> list[str]:
        return list(self._cells)

    def values(self) -> list[Cell]:
        return list(self._cells.values())

    def items(self) -> list[tuple[str, Cell]]:
        return list(self._cells.items())

    def update(self, cells: Mapping[str, Cell] | Iterable[tuple[str, Cell]]) -> None:
        for key, cell in dict(cells).items():
            self[key] = cell

    def pop(self, key: str) -> Cell:
        cell = self[key]
        del self[key]
        return cell
