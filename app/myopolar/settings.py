"""What an operator can set, each as an environment variable `MYOPOLAR_<NAME>`."""

import base64
import json
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, unquote, urlsplit

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    RedisDsn,
    Secret,
    SecretStr,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from myopolar.domain.errors import RefusedError
from myopolar.domain.fields import Text, explain
from myopolar.domain.patient import Patient, as_uri

DicomObject = Literal["sr", "capture", "pdf"]

_AE_TITLE = r"^[ -\[\]-~]{1,16}$"  # PS3.5 table 6.2-1
AeTitle = Annotated[str, StringConstraints(strip_whitespace=True, pattern=_AE_TITLE)]
_Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_SHORTEST_KEY_BYTES = 24  # the Standard Webhooks minimum
_HTTP = ("http", "https"), "https://HOST/PATH"
_URLS = {  # by kind of destination: its schemes, and its form
    "dicom": (("dicom",), "dicom://AE@HOST:PORT"),
    "fhir": _HTTP,
    "hl7": (("mllp", "mllps"), "mllp://HOST:PORT, or mllps://HOST:PORT for TLS"),
    "webhook": _HTTP,
}
_ONLY_FOR = {
    ("fhir", "hl7"): ("pdf", "issuers", "default_issuer"),
    ("fhir",): ("find_patient", "token_url", "client_id", "client_secret", "scope"),
    ("hl7",): ("sending_facility", "receiving_application", "receiving_facility"),
    ("fhir", "webhook"): ("authorization",),
}


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Sender(_Part):
    """A DICOM node that may send, written `AE@HOST`."""

    ae_title: AeTitle
    host: str = Field(
        pattern=r"^([\w.:-]+|[0-9A-Fa-f.:]+/\d{1,3})$", description="A name, address or network."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        ae_title, at, host = value.rpartition("@")
        if not at:
            raise ValueError("write each sender as AE@HOST, such as PACS@10.0.0.5")
        return {"ae_title": ae_title, "host": host}


def _by_issuer(value: object) -> object:
    if isinstance(value, str):
        entries = [entry.partition("=") for entry in value.split(",") if entry.strip()]
        if not all(issuer.strip() and means.strip() for issuer, _, means in entries):
            raise ValueError("write each as ISSUER=SYSTEM, such as GENERAL=urn:oid:1.2.3")
        return {issuer: means for issuer, _, means in entries}
    return value


class Destination(_Part):
    """A system that gets every result. It is clinical unless it is marked as research."""

    kind: Literal["dicom", "fhir", "hl7", "webhook"]
    url: SecretStr  # it may hold a password or a token
    research: bool = False
    objects: Annotated[frozenset[DicomObject], NoDecode, BeforeValidator(_listed)] = Field(
        frozenset(("sr", "capture", "pdf")), min_length=1
    )
    secret: SecretStr | None = Field(None, description="Signs a webhook.")
    authorization: SecretStr | None = Field(None, description="The HTTP header's whole value.")
    ca_file: Path | None = Field(None, description="Trusted in place of the system's authorities.")
    cert_file: Path | None = Field(None, description="Our certificate and its key, for mutual TLS.")

    pdf: bool = True
    issuers: Annotated[dict[Text, Text], NoDecode, BeforeValidator(_by_issuer)] = {}
    default_issuer: Text | None = Field(None, description="For a study that names no issuer.")

    find_patient: bool = True
    token_url: SecretStr | None = None
    client_id: Text | None = None
    client_secret: SecretStr | None = None
    scope: str | None = None

    sending_facility: Text | None = None
    receiving_application: Text | None = None
    receiving_facility: Text | None = None

    @property
    def address(self) -> SplitResult:
        return urlsplit(self.url.get_secret_value())

    @property
    def uses_tls(self) -> bool:
        return self.address.scheme in ("https", "mllps")

    def issuer_of(self, patient: Patient) -> str | None:
        """What the chart calls the issuer of this patient's id, if the site has said."""
        stated = [name.casefold() for name in (patient.issuer_oid, patient.issuer) if name]
        if not stated:
            return self.default_issuer
        known = {issuer.casefold(): means for issuer, means in self.issuers.items()}
        return next((known[name] for name in stated if name in known), None)

    @property
    def ae_title(self) -> str:
        return unquote(self.address.username or "")

    @property
    def signing_key(self) -> bytes:
        secret = self.secret.get_secret_value() if self.secret else ""
        if not secret.startswith("whsec_"):
            return secret.encode()
        return base64.b64decode(f"{secret.removeprefix('whsec_')}==")  # padding is optional

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        schemes, form = _URLS[self.kind]
        if not self._is_address(self.url, schemes):
            raise ValueError(f"write the url of a {self.kind} destination as {form}")
        if self.kind == "webhook" and len(self.signing_key) < _SHORTEST_KEY_BYTES:
            raise ValueError(
                'a webhook needs a secret; `echo "whsec_$(openssl rand -base64 32)"` makes one'
            )
        if self.kind in ("dicom", "hl7") and not self.uses_tls and (self.ca_file or self.cert_file):
            raise ValueError(
                f"{self.address.scheme}:// is sent without TLS, and takes no certificate"
            )
        for kinds, fields in _ONLY_FOR.items():
            given = [
                n for n in fields if n in self.model_fields_set and getattr(self, n) is not None
            ]
            if given and self.kind not in kinds:
                raise ValueError(f"{given[0]} is only for {' and '.join(kinds)} destinations")
        return self

    @model_validator(mode="after")
    def _suits_a_fhir_server(self) -> Self:
        systems = [*self.issuers.values(), *filter(None, [self.default_issuer])]
        if self.kind == "fhir" and not all(map(as_uri, systems)):
            raise ValueError("write the system of each issuer as a URI or an OID")
        oauth = self.token_url, self.client_id, self.client_secret
        if not (self.scope or any(oauth)):
            return self
        if not (self.token_url and all(oauth)) or self.authorization:
            raise ValueError(
                "OAuth takes token_url, client_id and client_secret, and no authorization"
            )
        if not self._is_address(self.token_url, ("https",) if self.uses_tls else _HTTP[0]):
            raise ValueError(f"write the token_url as {_HTTP[1]}")
        return self

    def _is_address(self, url: SecretStr, schemes: tuple[str, ...]) -> bool:
        try:
            port = (address := urlsplit(url.get_secret_value())).port
        except ValueError:  # whose message would quote the URL
            return False
        named = self.kind != "dicom" or re.fullmatch(_AE_TITLE, self.ae_title.strip())
        has_port = port or self.kind not in ("dicom", "hl7")
        return bool(address.scheme in schemes and address.hostname and has_port and named)


class ExchangeSettings(BaseModel):
    """With nothing set, no DICOM node may send and nothing is sent anywhere."""

    dicom_ae_title: AeTitle = "MYOPOLAR"
    dicom_senders: Annotated[tuple[Sender, ...], NoDecode, BeforeValidator(_listed)] = ()
    quiet_s: float = Field(30, gt=0, le=86_400)
    pairing_days: float = Field(7, ge=0, le=365)
    old_after_days: int = Field(30, ge=1, le=100_000)
    destinations: dict[_Name, Destination] = {}

    @field_validator("destinations", mode="before")
    @classmethod
    def _from_json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value


def _provider_url(url: str) -> str:
    if not re.fullmatch(r"(https://[^\s/@]+|http://(localhost|127\.0\.0\.1)(:\d+)?)(/\S*)?", url):
        raise ValueError("write it as https://HOST/PATH; plain http is only for localhost")
    return url


def _groups(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith("["):
        return json.loads(value)
    if isinstance(value, str) and "=" in value and "," in value:
        raise ValueError('write names that hold commas as JSON, such as ["CN=Readers,DC=example"]')
    return _listed(value)


ProviderUrl = Annotated[str, AfterValidator(_provider_url)]
_Groups = Annotated[frozenset[str], NoDecode, BeforeValidator(_groups)]


class Provider(_Part):
    """The hospital's OpenID Connect provider, and what each of its groups may do."""

    issuer: ProviderUrl
    client_id: str
    client_secret: SecretStr
    admin_groups: _Groups = frozenset()
    read_groups: _Groups = frozenset()
    submit_groups: _Groups = frozenset()
    sign_groups: _Groups = frozenset()
    scopes: str = "openid profile"
    groups_claim: str = "groups"
    name_claim: str = "preferred_username"
    reuse_session: bool = False
    ca_file: Path | None = Field(None, description="Trusted in place of the system's authorities.")
    proxy: SecretStr | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.admin_groups or self.read_groups or self.submit_groups):
            raise ValueError("set ADMIN_GROUPS, READ_GROUPS or SUBMIT_GROUPS, or no one can enter")
        if self.proxy and not re.fullmatch(r"https?://\S+", self.proxy.get_secret_value()):
            raise ValueError("write the proxy as http://HOST:PORT")
        return self


Device = Literal["auto", "cpu", "cuda"]

_Meaning = Literal[
    "stress", "rest", "supine", "upright", "prone", "corrected", "uncorrected", "processing"
]
LabelWords = dict[Annotated[str, StringConstraints(pattern=r"[^\W_]")], tuple[_Meaning, ...]]


def _glossary(value: object) -> object:
    if not isinstance(value, str):
        return value
    entries = [entry.partition("=") for entry in value.split(",") if entry.strip()]
    if not all(means.strip() for *_, means in entries):
        raise ValueError("write each word as WORD=MEANING, such as LAST=stress,BL=prone")
    return {word: means.lower().replace("+", " ").split() for word, _, means in entries}


class Settings(BaseSettings, ExchangeSettings):
    """With nothing set: SQLite under `data_dir`, and analysis on this machine."""

    model_config = SettingsConfigDict(
        env_prefix="MYOPOLAR_", env_ignore_empty=True, env_nested_delimiter="__", frozen=True
    )

    data_dir: Path = Field(default_factory=lambda: user_data_path("myopolar", appauthor=False))
    database_url: SecretStr | None = None
    broker_url: Secret[RedisDsn] | None = None
    device: Device = "auto"
    # Checked here, so that a wrong one stops the start. Intake reads it through `site_words`.
    label_words: Annotated[LabelWords, NoDecode, BeforeValidator(_glossary)] = {}

    oidc: Provider | None = None
    blind_reads: bool = False
    max_upload_mb: int = Field(512, ge=1, le=900)
    max_queue: int = Field(50_000, ge=1)
    retention_days: int | None = Field(None, ge=1, le=100_000)

    processes: int | None = Field(None, ge=1, le=256)
    deadline_s: float = Field(120, gt=0)
    lease_s: float = Field(20, gt=0)


def load_settings() -> Settings:
    """Read the environment. A refusal names the variable and never shows its value."""
    try:
        return Settings()
    except ValidationError as error:
        raise RefusedError(f"A MYOPOLAR_ setting is wrong. {explain(error)}") from None
    except SettingsError:
        raise RefusedError("MYOPOLAR_DESTINATIONS is not valid JSON.") from None


def site_words() -> LabelWords:
    """The site's own words in the labels of images, in whichever process reads them."""
    written = os.environ.get("MYOPOLAR_LABEL_WORDS")
    return _site_words(written) if written else {}


@lru_cache(maxsize=1)
def _site_words(_written: str) -> LabelWords:
    return load_settings().label_words
