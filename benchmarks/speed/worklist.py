"""The study list and its filters over a million stored studies, through HTTP.

The rows are written straight into the database, without their maps and reports, which a list never
reads. Four in five have a read and are signed, one in eleven of those against the model. One in
ten thousand has failed, and as many must be signed again. Patients share 676 family names and 97
given names.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from statistics import median

import httpx
import psycopg
from sqlalchemy import text

from benchmarks.speed.pages import new_session
from benchmarks.speed.service import Target, clustered, embedded
from myopolar.settings import Settings
from myopolar.store.database import Database

_START = datetime(2020, 1, 1, tzinfo=UTC)
_SECONDS_APART = 120
_DIALECTS = {
    "sqlite": {
        "id": "printf('%08x', n)",
        "moment": f"datetime('{_START:%F}', (n * {_SECONDS_APART}) || ' seconds') || '.000000'",
        "letter": "char",
    },
    "postgresql": {
        "id": "lpad(to_hex(n), 8, '0')",
        "moment": f"timestamptz '{_START}' + n * interval '{_SECONDS_APART} seconds'",
        "letter": "chr",
    },
}
_ROWS = """
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < :count),
made AS (SELECT n, {id} || '-0000-8000-8000-000000000000' AS id, {moment} AS moment FROM counter)
"""
_FILL = (
    """INSERT INTO studies
        (id, owner, revision, created_at, patient_id, accession, day, images_revision)
    SELECT id, 'key:site' || (n % 50), 1, moment, 'P' || (n / 3), 'A' || n, date(moment),
        CASE WHEN n % 10000 = 2 THEN 2 ELSE 1 END
    FROM made""",
    *(
        f"INSERT INTO search_terms (study_id, term) SELECT id, {term} FROM made"
        for term in (
            "'#p' || (n / 3)",
            "'#a' || n",
            "{letter}(97 + n / 3 % 26) || {letter}(97 + n / 78 % 26) || 'simulated'",
            "'given' || (n / 3 % 97)",
        )
    ),
    """INSERT INTO revisions (study_id, revision, kind, status, abnormal, verdict,
        created_at, updated_at, alone, identity, request)
    SELECT id, 1, 'perfusion',
        CASE WHEN n % 10000 = 1 THEN 'failed' WHEN n % 50 = 0 THEN 'nondiagnostic' ELSE 'done' END,
        CASE WHEN n % 10000 <> 1 AND n % 50 <> 0 THEN n % 3 = 0 END,
        CASE WHEN n % 10000 = 1 OR n % 50 = 0 THEN NULL WHEN n % 3 = 0 THEN 'abnormal'
            WHEN n % 7 = 0 THEN 'equivocal' ELSE 'normal' END,
        moment, moment, false, '{{}}', '' FROM made""",
    """INSERT INTO reads (study_id, reader, revision, recorded_at, opinion_shown, perfusion)
    SELECT id, 'user:reader', 1, moment, false, '{{"abnormal": false}}'
    FROM made WHERE n % 5 > 0""",
    """INSERT INTO finals
        (study_id, version, revision, signer, signed_by, signed_at, changed_in, verdict)
    SELECT id, 1, 1, 'Test^One', 'user:reader', moment, CASE WHEN n % 10000 = 2 THEN 2 END,
        CASE WHEN n % 97 = 0 THEN 'equivocal' WHEN (n % 3 = 0) <> (n % 11 = 0) THEN 'abnormal'
            ELSE 'normal' END
    FROM made WHERE n % 5 > 0""",
)


def fill(target: Target, count: int) -> None:
    """Store `count` ended studies, two minutes apart."""
    database = Database(Settings.model_validate(target.deployment.settings))
    with database.write() as connection:
        words = _DIALECTS[connection.dialect.name]
        for statement in _FILL:
            connection.execute(text((_ROWS + statement).format(**words)), {"count": count})
    database.close()
    if url := target.deployment.settings.get("database_url"):
        with psycopg.connect(str(url), autocommit=True) as postgres:
            postgres.execute("VACUUM ANALYZE")  # as autovacuum would have


def queries(count: int) -> dict[str, dict[str, str]]:
    """What a worklist or an integration asks for."""
    end = _START + timedelta(0, count * _SECONDS_APART)
    day = f"{_START + (end - _START) / 4:%F}"
    return {
        "newest": {},
        "a deep page": {"cursor": f"{count // 2:08x}-0000-8000-8000-000000000000"},
        "patient": {"patient": "P77"},
        "accession": {"accession": "A231"},
        "search, an id": {"search": "p77"},
        "search, a name": {"search": "kmsim"},
        "search, two names": {"search": "given77 kmsim"},
        "search, two common names that never meet": {"search": "given77 given78"},
        "search, two initials": {"search": "g k"},
        "search, one letter": {"search": "k"},
        "search, no match": {"search": "zzz"},
        "unread": {"unread": "true"},
        "sign again": {"sign_again": "true"},
        "abnormal": {"finding": "abnormal"},
        "equivocal": {"finding": "equivocal"},
        "abnormal until an old day": {"finding": "abnormal", "date_to": day},
        "abnormal and unread": {"finding": "abnormal", "unread": "true"},
        "patient and abnormal": {"patient": "P77", "finding": "abnormal"},
        "search and done": {"search": "p77", "status": "done"},
        "nondiagnostic": {"status": "nondiagnostic"},
        "nondiagnostic and signed abnormal, none": {
            "status": "nondiagnostic",
            "finding": "abnormal",
        },
        "failed": {"status": "failed"},
        "queued, none": {"status": "queued"},
        "one old day": {"date_from": day, "date_to": day},
        "since an old day": {"date_from": day},
        "until an old day": {"date_to": day},
        "updated in the last hour": {"updated_since": (end - timedelta(hours=1)).isoformat()},
        "updated since the start": {"updated_since": _START.isoformat()},
    }


def measure(set_up: Callable[[], AbstractContextManager[Target]], count: int) -> dict[str, float]:
    """The median milliseconds of each query."""
    with set_up() as target:
        deployment = target.deployment
        deployment.api.stop()  # its housekeeping would wait out the long transaction
        fill(target, count)
        deployment.api.start()
        key = deployment.run("keys", "create", "reader", "--role", "read")
        with httpx.Client(
            base_url=deployment.url,
            headers={"Authorization": f"Bearer {key}"},
            cookies={"myopolar_session": new_session(deployment)},
            timeout=60,
        ) as client:

            def timed(path: str, **params: str) -> float:
                answers = (client.get(path, params=params).raise_for_status() for _ in range(9))
                return 1000 * median(answer.elapsed.total_seconds() for answer in answers)

            found = {name: timed("/studies", **query) for name, query in queries(count).items()}
            found["the page"] = timed("/room/")
            found["the page, searched"] = timed("/room/", search="kmsim")
            deployment.api.stop()
            deployment.env["MYOPOLAR_BLIND_READS"] = "true"
            deployment.api.start()
            found["abnormal, for a new blinded reader"] = timed("/studies", finding="abnormal")
        return found


def main() -> None:
    """Print each query's time in both set-ups."""
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    sqlite, postgres = measure(embedded, count), measure(clustered, count)
    print(f"{count:,} studies{'SQLite':>35}  PostgreSQL")
    for name in sqlite:
        print(f"{name:41} {sqlite[name]:7.1f} ms  {postgres[name]:7.1f} ms")


if __name__ == "__main__":
    main()
