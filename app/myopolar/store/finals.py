"""Signed reports. Versions are only added, and what one says is never changed."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, exists, select

from myopolar.domain.caller import Caller
from myopolar.domain.final import Final, FinalSummary, Signing
from myopolar.domain.read import RecordedPerfusion
from myopolar.domain.stored import StoredStudy
from myopolar.store.columns import now
from myopolar.store.tables import finals, reads, studies

_f = finals.c
# A signature is a read, so it is of the present images exactly when that read is.
_BACK_AGAIN = exists().where(
    reads.c.study_id == _f.study_id, reads.c.revision == _f.revision, reads.c.restored
)
_NEW_IMAGES = ((_f.revision < studies.c.images_revision) & ~_BACK_AGAIN).label("new_images")
_SUMMARIES = (
    select(*_f["study_id", "version", "revision", "signer", "signed_at", "verdict", "withdrawn_in"])
    .add_columns(_NEW_IMAGES)
    .join_from(finals, studies)
    .where(_f.study_id.in_(bindparam("ids", expanding=True)))
    .order_by(_f.version)
)


def add(
    connection: Connection, study: StoredStudy, version: int, by: Caller, signing: Signing
) -> None:
    """The study must be held."""
    connection.execute(
        finals.insert().values(
            study_id=study.id,
            version=version,
            revision=study.revision,
            signer=by.signs_as,
            signed_by=by.name,
            signed_at=now(),
            verdict=signing.verdict,
            perfusion=signing.read.model_dump_json(),
            impression=signing.impression,
        )
    )


def images_revision(connection: Connection, study_id: str) -> int:
    """The last revision in which the study's images changed."""
    query = select(studies.c.images_revision).where(studies.c.id == study_id)
    return int(connection.execute(query).scalar_one())


def latest(connection: Connection, study_ids: Sequence[str]) -> dict[str, FinalSummary]:
    """The last version of each of these studies that has one."""
    rows = connection.execute(_SUMMARIES, {"ids": study_ids})
    return {row.study_id: FinalSummary(**row._mapping) for row in rows}


def of_study(connection: Connection, study_id: str) -> list[Final]:
    """Every version, oldest first."""
    query = _SUMMARIES.add_columns(*_f["signed_by", "perfusion", "impression"])
    rows = connection.execute(query, {"ids": [study_id]}).all()
    return [
        Final.model_validate(
            row._asdict()
            | {
                "perfusion": row.perfusion and RecordedPerfusion.model_validate_json(row.perfusion),
                "superseded_by": row.version + 1 if row.version < len(rows) else None,
            }
        )
        for row in rows
    ]
