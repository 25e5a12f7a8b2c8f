import gzip
import struct
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from myopolar.domain.errors import RefusedError, TooLargeError
from myopolar.intake import limits, perfusion
from myopolar.intake.archives import inflate
from myopolar.intake.paths import read_paths
from tests.intake.exports import encoded, inspect, read, spect, zipped


def nested(depth):
    data = encoded(spect())
    for _ in range(depth):
        data = zipped({"inner": data})
    return data


def test_zips_nest_to_the_limit():
    assert read({"a.zip": nested(3)}).series[0].name.startswith("a.zip/inner/inner/inner")
    with pytest.raises(TooLargeError, match="zips inside"):
        inspect({"a.zip": nested(4)})


def test_unzipped_size_is_checked_before_unzipping():
    data = bytearray(zipped({"a": b"0" * 1000}))
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 24, 2_000_000_000)
    with pytest.raises(TooLargeError, match="unzipped"):
        inspect([bytes(data)])


def test_file_count_is_limited():
    files = dict.fromkeys(map(str, range(limits.FILES.most + 1)), b"")
    with pytest.raises(TooLargeError, match="files"):
        inspect([zipped(files, zipfile.ZIP_STORED)])


def test_a_broken_or_locked_zip_is_refused():
    data = zipped({"a": spect()})
    locked = bytearray(data)
    locked[data.index(b"PK\x01\x02") + 8] |= 1
    flipped = bytearray(zipped({"a": spect()}, zipfile.ZIP_STORED))
    flipped[-200] ^= 1
    cases = {
        "incomplete zip": data[:-30],
        "encrypted": bytes(locked),
        "damaged in its zip": bytes(flipped),
        "rare compression": zipped({"a": spect()}, zipfile.ZIP_BZIP2),
    }
    for cause, broken in cases.items():
        with pytest.raises(RefusedError, match=cause):
            inspect([broken])


def test_a_folder_is_read_without_naming_what_lies_above_it(tmp_path):
    (folder := tmp_path / "export" / "a").mkdir(parents=True)
    (folder / "IM1").write_bytes(encoded(spect("Series 2")))
    (folder / ".DS_Store").write_bytes(b"\0")
    study = perfusion.read(read_paths([tmp_path / "export"], "rest"))
    assert [choice.name for choice in study.series] == ["export/a/IM1 (Series 2)"]


def test_paths_are_checked_before_they_are_read(tmp_path):
    with pytest.raises(RefusedError, match="not a file or a folder"):
        read_paths([tmp_path / "absent"])
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(limits.UNZIPPED_BYTES.most + 1)
    with pytest.raises(TooLargeError):
        read_paths([tmp_path])


def test_inner_zips_count_together_beyond_what_was_sent(monkeypatch):
    monkeypatch.setattr(limits, "INNER_ZIP_BYTES", replace(limits.INNER_ZIP_BYTES, most=150_000))
    padded = b"PK\x03\x04" + bytes(100_000) + zipped({"a.txt": "a"})
    assert inspect([zipped({"a": padded, "b": spect()})]).heavy
    with pytest.raises(TooLargeError, match="inner zips"):
        inspect([zipped({"a": padded}), zipped({"a": padded, "b": spect()})])
    assert inspect([zipped({"a": padded, "b": padded, "c": spect()}, zipfile.ZIP_STORED)]).heavy


@given(
    st.lists(st.binary(max_size=9).map(lambda piece: piece * 3000), min_size=1), st.integers(0, 99)
)
def test_gzip_of_any_members_inflates_whole(pieces, kept):
    data, whole = b"".join(map(gzip.compress, pieces)), b"".join(pieces)
    assert inflate(data + bytes(kept), "a", kept * 999) == (whole[: kept * 999], len(whole))
    with pytest.raises(ValueError, match="cut short"):
        inflate(data[:-1], "a", kept)
