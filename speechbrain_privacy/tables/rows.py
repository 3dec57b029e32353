"""Table rows that share one header object, to minimize memory per row."""

from collections.abc import (
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
    Sequence,
)

from speechbrain_privacy.tables.normalization import is_spreadsheet_error
from speechbrain_privacy.utils.errors import CorpusError


class ColumnLayout:
    """The mapping from a table's column names and headers to cell indices.

    Arguments
    ---------
    header : sequence of str
        The header row. A blank or duplicate cell gets its column number.
    indices : mapping, optional
        The index of each requested column, or None if it is absent. By
        default, the columns are those of ``header``.
    separator : str
        The delimiter of a text table; empty for other formats.
    """

    def __init__(
        self,
        header: Sequence[str],
        indices: Mapping[str, int | None] | None = None,
        separator: str = "",
    ) -> None:
        self.separator = separator
        self.header_indices: dict[str, int] = {}
        for title in header:
            self.add_column(title)
        self.indices = self.header_indices if indices is None else indices
        titles = list(self.header_indices)
        self.headers = {
            name: titles[index]
            for name, index in self.indices.items()
            if index is not None
        }

    def add_column(self, title: str = "") -> None:
        """Append a column, adding its number to a blank or used ``title``."""
        index = len(self.header_indices)
        while not title or title in self.header_indices:
            title = f"{title or 'column'} {index + 1}"
        self.header_indices[title] = index


class _CellView(Mapping[str, str]):
    """A read-only mapping from name to cell. An absent cell is empty."""

    __slots__ = ("cells", "_indices")

    def __init__(
        self, cells: Sequence[str], indices: Mapping[str, int | None]
    ) -> None:
        self.cells = cells
        self._indices = indices

    def __getitem__(self, name: str) -> str:
        index = self._indices[name]
        if index is None or index >= len(self.cells):
            return ""
        return self.cells[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self._indices)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Row(_CellView, MutableMapping[str, str]):
    """A mapping from column name to stripped cell.

    ``location`` is the file and line number, for error messages.
    """

    __slots__ = ("location", "layout", "_overrides")

    def __init__(
        self, location: str, cells: Sequence[str], layout: ColumnLayout
    ) -> None:
        super().__init__(cells, layout.indices)
        self.location = location
        self.layout = layout
        self._overrides: dict[str, str] | None = None

    @property
    def raw_cells(self) -> Mapping[str, str]:
        """All cells by the file's headers, unaffected by item assignment."""
        return _CellView(self.cells, self.layout.header_indices)

    @property
    def headers(self) -> Mapping[str, str]:
        """The file's header for each requested column that is present."""
        return self.layout.headers

    def require_cells(self, names: Iterable[str]) -> Row:
        """Return the row; raise if a cell in ``names`` is empty or an error."""
        for name in names:
            if not self[name] or is_spreadsheet_error(self[name]):
                raise CorpusError(f"{self.location}: {name} is missing")
        return self

    def __getitem__(self, name: str) -> str:
        if self._overrides and name in self._overrides:
            return self._overrides[name]
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        if value != self.get(name):
            self._overrides = self._overrides or {}
            self._overrides[name] = value

    def __delitem__(self, name: str) -> None:
        raise TypeError(f"cannot delete the column {name!r} from a Row")

    def __iter__(self) -> Iterator[str]:
        return iter({**self._indices, **(self._overrides or {})})


def group_by_layout(rows: Sequence[Row]) -> list[list[Row]]:
    """Group ``rows`` by layout. Only a JSON manifest has more than one."""
    groups: dict[ColumnLayout, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.layout, []).append(row)
    return list(groups.values())
