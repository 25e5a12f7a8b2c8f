"""What an operator can set, each as an environment variable `MYOPOLAR_<NAME>`."""

from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import Field, RedisDsn, Secret, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from app.domain.errors import RefusedError
from app.domain.fields import explain
from app.exchange_settings import ExchangeSettings

Device = Literal["auto", "cpu", "cuda"]


class Settings(BaseSettings, ExchangeSettings):
    """With nothing set: SQLite under `data_dir`, and analysis on this machine."""

    model_config = SettingsConfigDict(
        env_prefix="MYOPOLAR_", env_ignore_empty=True, env_nested_delimiter="__", frozen=True
    )

    data_dir: Path = Field(default_factory=lambda: user_data_path("myopolar", appauthor=False))
    database_url: SecretStr | None = None
    broker_url: Secret[RedisDsn] | None = None
    device: Device = "auto"

    blind_reads: bool = False
    max_upload_mb: int = Field(512, ge=1, le=900)
    max_queue: int = Field(50_000, ge=1)
    retention_days: int | None = Field(None, ge=1, le=100_000)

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
