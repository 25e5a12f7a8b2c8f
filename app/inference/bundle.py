"""A model as a verified set of files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Final, Self

from pydantic import BaseModel, ValidationError

from app.domain.errors import RefusedError
from app.domain.fields import explain
from app.domain.submission import Kind
from app.inference.manifest import FORMAT_VERSION, PerfusionManifest

MANIFEST: Final = "manifest.json"
STARTERS: Final[dict[Kind, Path]] = {"perfusion": Path(__file__).parent / "starter"}

_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_CURE = "copy or build the bundle again"


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    """`files` includes the manifest, whose hash names the bundle as it covers all the others."""

    manifest: PerfusionManifest
    files: Mapping[str, bytes]
    sha256: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Load the files that the folder's manifest lists."""
        try:
            manifest = (folder / MANIFEST).read_bytes()
            files = {name: (folder / name).read_bytes() for name in _parse(manifest).checksums}
        except OSError as error:
            raise RefusedError(
                f"{folder} is not a whole bundle: {error.filename}: {error.strerror}. "
                f"Give the folder that holds {MANIFEST} and the files it lists."
            ) from error
        return cls.from_files({MANIFEST: manifest, **files})

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self:
        """Check the format and every checksum."""
        if MANIFEST not in files:
            raise RefusedError(f"The bundle has no {MANIFEST}; {_CURE}.")
        manifest = _parse(files[MANIFEST])
        for name in sorted(manifest.checksums.keys() | manifest.served_files()):
            if name not in files:
                raise RefusedError(f"The bundle lacks {name}; {_CURE}.")
            if sha256(files[name]).hexdigest() != manifest.checksums.get(name):
                raise RefusedError(f"The bundle's {name} does not match its checksum; {_CURE}.")
        listed = {name: files[name] for name in (MANIFEST, *manifest.checksums)}
        return cls(manifest, listed, sha256(files[MANIFEST]).hexdigest())

    @classmethod
    def seal(cls, manifest: PerfusionManifest, files: Mapping[str, bytes]) -> Self:
        """Make a bundle by writing the files' checksums into the manifest."""
        checksums = {n: sha256(files[n]).hexdigest() for n in sorted(files) if n != MANIFEST}
        text = manifest.model_copy(update={"checksums": checksums}).model_dump_json(indent=2)
        return cls.from_files({**files, MANIFEST: f"{text}\n".encode()})

    def fallback(self) -> "Bundle | None":
        """The starter inside a site's bundle. The two share the files that are the same."""
        if not (starter := self.manifest.fallback):
            return None
        held = {checksum: self.files[name] for name, checksum in self.manifest.checksums.items()}
        if not (self.manifest.scope and held.keys() >= set(starter.checksums.values())):
            raise RefusedError(f"The bundle lacks its scope or a file of its starter; {_CURE}.")
        return Bundle.seal(starter, {name: held[sum_] for name, sum_ in starter.checksums.items()})

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in self.files.items():
            (folder / name).write_bytes(data)


class _Header(BaseModel):
    format_version: int


def _parse(text: bytes) -> PerfusionManifest:
    try:
        version = _Header.model_validate_json(text).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise RefusedError(
                f"The bundle has format_version {version} and this release reads up to "
                f"{FORMAT_VERSION}; upgrade myopolar."
            )
        manifest = PerfusionManifest.model_validate_json(text)
    except ValidationError as error:
        raise RefusedError(f"{MANIFEST} is damaged ({explain(error)}); {_CURE}.") from error
    if not all(_PLAIN_NAME.fullmatch(name) for name in manifest.checksums):
        raise RefusedError(f"{MANIFEST} lists a file outside the bundle's folder; {_CURE}.")
    return manifest
