"""Where a SQLite file keeps stray copies of rows (sqlite.org/fileformat.html, 1.3 to 1.8).

When SQLite moves rows between the pages of a table or index, it can leave their old bytes in the
gap between a page's cell pointers and its cells. `secure_delete` clears all else, but not that.
The format gives the gap no meaning, and SQLite's own `ext/misc/scrub.c` zeroes the same bytes.
"""

import struct
from collections.abc import Iterator

FILE_HEADER = struct.Struct(">16xH2xB31xI")  # page size, reserved bytes, auto-vacuum
_PAGE_HEADER = struct.Struct(">BHHH")  # type, first freeblock, cells, start of the cells
_POINTERS_AT = {2: 12, 5: 12, 10: 8, 13: 8}  # by the type of a b-tree page
_LARGEST_PAGE = 65536  # which two bytes cannot hold


def used_gaps(file_header: bytes, file_size: int, pages: bytes) -> Iterator[tuple[int, int]]:
    """Where each gap that is not blank starts and ends, among these whole pages of the file."""
    size, reserved, auto_vacuum = FILE_HEADER.unpack(file_header)
    if reserved or auto_vacuum:  # we make neither checksums nor pointer maps, which look like trees
        return
    size = _LARGEST_PAGE if size == 1 else size
    for at in range(0, len(pages) - size + 1, size):
        kind, freeblock, cells, end = _PAGE_HEADER.unpack_from(pages, at)
        # An overflow or freelist page starts with the number of the next one, or with zero.
        if kind not in _POINTERS_AT or int.from_bytes(pages[at : at + 4]) <= file_size // size:
            continue
        start, end = _POINTERS_AT[kind] + 2 * cells, end or _LARGEST_PAGE
        if start < end <= size and pages[at + start : at + end] != bytes(end - start):
            pointers = struct.unpack_from(f">{cells}H", pages, at + _POINTERS_AT[kind])
            if min((freeblock or size, *pointers)) >= end:  # or else the page is damaged
                yield at + start, at + end
