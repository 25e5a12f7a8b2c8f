"""A model as a verified set of files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Final, Self, cast

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import explain
from myopolar.domain.submission import Kind
from myopolar.inference.manifest import FORMAT_VERSION, Build, MdeManifest, PerfusionManifest

AnyManifest = PerfusionManifest | MdeManifest

MANIFEST: Final = "manifest.json"
STARTERS: Final[dict[Kind, Path]] = {
    "perfusion": Path(__file__).parent / "perfusion" / "starter",
    "mde": Path(__file__).parent / "mde" / "starter",
}

_MANIFESTS: dict[Kind, type[AnyManifest]] = {"perfusion": PerfusionManifest, "mde": MdeManifest}
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_CURE = "copy or build the bundle again"


@dataclass(frozen=True, slots=True, eq=False)
class Bundle:
    """`files` includes the manifest, whose hash names the bundle as it covers all the others."""

    manifest: AnyManifest
    files: Mapping[str, bytes]
    sha256: str

    @property
    def perfusion(self) -> PerfusionManifest:
        """The manifest, for a use that needs this kind."""
        self.check_reads("perfusion")
        return cast("PerfusionManifest", self.manifest)

    @property
    def mde(self) -> MdeManifest:
        """The manifest, for a use that needs this kind."""
        self.check_reads("mde")
        return cast("MdeManifest", self.manifest)

    def check_reads(self, kind: Kind) -> None:
        if kind != self.manifest.kind:
            raise RefusedError(
                f"The bundle {self.manifest.name} reads {self.manifest.kind} studies, not {kind}. "
                "Give a bundle of that kind."
            )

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
    def seal(
        cls, manifest: AnyManifest, files: Mapping[str, bytes], build: Build | None = None
    ) -> Self:
        """Write the files' checksums into the manifest. A derived bundle inherits no `build`."""
        checksums = {n: sha256(files[n]).hexdigest() for n in sorted(files) if n != MANIFEST}
        sealed = manifest.model_copy(update={"checksums": checksums, "build": build})
        text = sealed.model_dump_json(indent=2)
        return cls.from_files({**files, MANIFEST: f"{text}\n".encode()})

    def fallback(self) -> "Bundle | None":
        """The starter inside a site's bundle. The two share the files that are the same."""
        if not (starter := self.perfusion.fallback):
            return None
        held = {checksum: self.files[name] for name, checksum in self.manifest.checksums.items()}
        if not (self.perfusion.scope and held.keys() >= set(starter.checksums.values())):
            raise RefusedError(f"The bundle lacks its scope or a file of its starter; {_CURE}.")
        files = {name: held[checksum] for name, checksum in starter.checksums.items()}
        # Its manifest as it was written, so that it has the hash that it had on its own.
        written = to_json(from_json(self.files[MANIFEST])["fallback"], indent=2) + b"\n"
        return Bundle.from_files({**files, MANIFEST: written})

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in self.files.items():
            (folder / name).write_bytes(data)


def holds_other_files(folder: Path) -> bool:
    """Whether a folder is neither empty nor a bundle, whole or damaged."""
    try:
        _Header.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError):
        return any(folder.glob("[!.]*"))
    return False


class _Header(BaseModel):
    format_version: int


class _Kind(BaseModel):
    kind: Kind = "perfusion"


def _parse(text: bytes) -> AnyManifest:
    try:
        version = _Header.model_validate_json(text).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise RefusedError(
                f"The bundle has format_version {version} and this release reads up to "
                f"{FORMAT_VERSION}; upgrade myopolar."
            )
        manifest = _MANIFESTS[_Kind.model_validate_json(text).kind].model_validate_json(text)
    except ValidationError as error:
        raise RefusedError(f"{MANIFEST} is damaged ({explain(error)}); {_CURE}.") from error
    if not all(_PLAIN_NAME.fullmatch(name) for name in manifest.checksums):
        raise RefusedError(f"{MANIFEST} lists a file outside the bundle's folder; {_CURE}.")
    return manifest
