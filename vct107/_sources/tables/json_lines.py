"""JSON tables: an object on each line, or one list of objects."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vct107._errors import InputError
from vct107._settings import clean_text
from vct107._sources.tables.base import Record, Table, column_name, open_text


class JsonTable(Table):
    def __init__(self, file: Path, encoding: str) -> None:
        self._file, self._encoding, self.name = file, encoding, str(file)
        # Any row may bring a new key, or spell an earlier one in another case.
        self._heading_of: dict[str, str] = {}
        first_spellings: dict[str, str] = {}
        for _, row in self._objects():
            if row.keys() <= self._heading_of.keys():
                continue
            for key in row:
                first = first_spellings.setdefault(column_name(key), key)
                self._heading_of.setdefault(key, clean_text(key if first in row else first))
        self.headings = list(dict.fromkeys(self._heading_of.values()))

    def records(self) -> Iterator[Record]:
        for place, row in self._objects():
            yield Record(place, {self._heading_of.get(key, key): value for key, value in row.items()})

    def _objects(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for place, value in self._values():
            if not isinstance(value, dict):
                raise InputError(
                    f"{self.name}, {place}: each row should be a JSON object, not {value!r:.60}."
                )
            yield place, value

    def _values(self) -> Iterator[tuple[str, object]]:
        with open_text(self._file, self._encoding) as text:
            lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
            for index, (number, line) in enumerate(lines):
                if index == 0 and line.lstrip().startswith("["):
                    rows = self._parse(line + text.read(), number)
                    yield from ((f"row {row}", value) for row, value in enumerate(rows, 1))
                else:
                    yield f"line {number}", self._parse(line.rstrip(), number)

    def _parse(self, text: str, first_line: int) -> Any:
        try:
            value = json.loads(text)
            if "\\ud" in text or "\\uD" in text:  # JSON can spell half a character; text cannot.
                json.dumps(value, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{self.name}, line {first_line + getattr(error, 'lineno', 1) - 1}: this is not JSON "
                f"({getattr(error, 'msg', error)}). Write one whole object on each line."
            ) from error
        return value
