"""What a search finds each study by: the words of its patient's name, its id and its accessions."""

from collections.abc import Mapping

from sqlalchemy import ColumnElement, Connection, FromClause, select

from myopolar.domain.names import findable_words
from myopolar.domain.patient import StudyIdentity
from myopolar.store import bulk
from myopolar.store.tables import revisions, search_terms, studies


def terms_of(name: str | None, *codes: str | None) -> set[str]:
    """A name is found by the start of any word, and a code only whole."""
    return findable_words(name or "") | {_code(code) for code in codes if code}


def begins(terms: FromClause, word: str) -> ColumnElement[bool]:
    """Whether a term is a word of a name that starts so."""
    return (terms.c.term >= word) & (terms.c.term < word + "\U0010ffff")


def is_code(terms: FromClause, search: str) -> ColumnElement[bool]:
    """Whether a term is this id or accession."""
    return terms.c.term == _code(search)


def rows(identities: Mapping[str, StudyIdentity], other_accession: str | None = None) -> bulk.Rows:
    """For studies that have no terms yet, by their ids."""
    terms = [
        {"study_id": study_id, "term": term}
        for study_id, own in identities.items()
        for term in terms_of(own.patient.name, own.patient.id, own.accession, other_accession)
    ]
    return bulk.Rows(search_terms, terms)


def renew(connection: Connection, study_id: str) -> None:
    """Follow the study's latest revision, so that a name that was corrected finds nothing."""
    latest = select(revisions.c.identity, studies.c.other_accession).join_from(studies, revisions)
    identity, other_accession = connection.execute(
        latest.where(studies.c.id == study_id, revisions.c.revision == studies.c.revision)
    ).one()
    connection.execute(search_terms.delete().where(search_terms.c.study_id == study_id))
    own = {study_id: StudyIdentity.model_validate_json(identity)}
    bulk.write(connection, rows(own, other_accession))


def _code(code: str) -> str:
    return f"#{code.casefold()}"  # no word begins so
