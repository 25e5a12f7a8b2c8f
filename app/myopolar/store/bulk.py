"""Many rows, of several tables, in one statement that PostgreSQL plans once.

Sent singly, each row costs the driver and the server more than storing it does. So a table's rows
travel as one JSON array, with their bytes beside it. SQLite is in our own process, and takes them
singly.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import (
    ColumnDefault,
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Insert,
    Integer,
    LargeBinary,
    Table,
    Text,
    Update,
    bindparam,
    cast,
    column,
    func,
    literal,
    literal_column,
    select,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSON

KEY = "row_id"

_BYTES = bindparam("bulk_bytes", type_=LargeBinary)
_ONE, _TWO = literal_column("1", Integer), literal_column("2", Integer)

Sequel = Callable[[str, FromClause], Insert]  # from the dialect's name and some rows


class Rows(NamedTuple):
    """Rows with the same columns, to be added. With `where`, each changes the row of id `KEY`.

    `where` and `then` must be constants, as they are part of a cache's key.
    """

    table: Table
    rows: Sequence[Mapping[str, Any]]
    where: ColumnElement[bool] | None = None
    then: Sequel | None = None  # sees the rows once changed, and on SQLite any that `where` spared


class _Shape(NamedTuple):
    table: Table
    names: tuple[str, ...]
    where: ColumnElement[bool] | None
    then: Sequel | None


def write(connection: Connection, *parts: Rows, **bound: object) -> int:
    """Returns how many rows the first part wrote, which alone may have a `then`.

    No part sees another's rows. `bound` fills the parameters of `where` and `then`.
    """
    if not (parts := tuple(part for part in parts if part.rows)):
        return 0
    if connection.dialect.name == "sqlite":
        first, *_ = [_write_singly(connection, part, bound) for part in parts]
        return first
    blobs = bytearray()

    def place(blob: bytes) -> tuple[int, int]:
        blobs.extend(blob)
        return len(blobs) - len(blob) + 1, len(blob)

    for number, part in enumerate(parts):
        bound[f"bulk_{number}"] = orjson.dumps(part.rows, place, orjson.OPT_NAIVE_UTC).decode()
    shapes = tuple(_Shape(p.table, tuple(p.rows[0]), p.where, p.then) for p in parts)
    count: int = connection.execute(_together(shapes), bound | {_BYTES.key: blobs}).scalar_one()
    return count


def among(dialect: str, key: ColumnElement[Any], name: str = "keys") -> ColumnElement[bool]:
    """Whether a key is `listed`. Unlike `in_`, it is one statement for a list of any length."""
    keys = bindparam(f"bulk_{name}", type_=Text)
    if dialect == "sqlite":
        return key.in_(select(func.json_each(keys).table_valued("value").c.value))
    value = func.json_array_elements_text(cast(keys, JSON)).table_valued("value").c.value
    return key.in_(select(cast(value, key.type)).where(_few(func.length(value))))


def listed(keys: Iterable[str | int], name: str = "keys") -> dict[str, str]:
    """The parameter of `among`."""
    return {f"bulk_{name}": orjson.dumps(list(keys)).decode()}


def _write_singly(connection: Connection, part: Rows, bound: dict[str, object]) -> int:
    rows = part.rows if part.where is None else [{**bound, **row} for row in part.rows]
    count = connection.execute(_singly(part.table, part.where), rows).rowcount
    if part.then:
        keys = listed([row[KEY] for row in rows])
        connection.execute(_afterwards(part.table, part.then), bound | keys)
    return count


@cache
def _singly(table: Table, where: ColumnElement[bool] | None) -> Executable:
    if where is None:
        return table.insert().inline()
    return table.update().where(table.c.id == bindparam(KEY), where)


@cache
def _afterwards(table: Table, then: Sequel) -> Executable:
    return then("sqlite", select(*_small(table)).where(among("sqlite", table.c.id)).subquery())


@cache
def _together(shapes: tuple[_Shape, ...]) -> Executable:
    first, *others = (_at_once(shape, number) for number, shape in enumerate(shapes))
    then = shapes[0].then
    written = first.returning(*(_small(shapes[0].table) if then else [_ONE])).cte()
    if then:
        others.append(then("postgresql", written))
    return select(func.count()).select_from(written).add_cte(*(other.cte() for other in others))


def _at_once(shape: _Shape, number: int) -> Insert | Update:
    table = shape.table
    types = {name: table.c["id" if name == KEY else name].type for name in shape.names}
    binary = {name for name, kind in types.items() if isinstance(kind, LargeBinary)}
    columns = (column(n, ARRAY(Integer) if n in binary else kind) for n, kind in types.items())
    given = (
        func.json_to_recordset(cast(bindparam(f"bulk_{number}", type_=Text), JSON))
        .table_valued(*columns)
        .render_derived(with_types=True)
    )
    values: dict[str, ColumnElement[Any]] = dict(given.c.items())
    for name in binary:
        values[name] = func.substr(_BYTES, given.c[name][_ONE], given.c[name][_TWO])
    if shape.where is None:
        for one in table.c:  # SQLAlchemy would send null for these from within a WITH
            if isinstance(one.default, ColumnDefault):
                values.setdefault(one.name, literal(one.default.arg))
        return table.insert().inline().from_select(list(values), select(*values.values()))
    key = values.pop(KEY)
    return table.update().where(table.c.id == key, _few(key), shape.where).values(values)


def _small(table: Table) -> list[ColumnElement[Any]]:
    return [one for one in table.c if not isinstance(one.type, LargeBinary)]


def _few(positive: ColumnElement[int]) -> ColumnElement[bool]:
    """Always true, but the planner then expects one row of JSON, and uses an index for it.

    For more it would scan a table that is still small, and keep that plan as the table grows.
    """
    return func.sign(positive) == _ONE
