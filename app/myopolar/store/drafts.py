"""What a person has entered in a study's forms and has not yet recorded or signed."""

from typing import Literal, NamedTuple

import orjson
from sqlalchemy import Connection, select

from myopolar.store.tables import drafts, studies

Form = Literal["read", "angiography", "final"]


class Draft(NamedTuple):
    """A form's fields as they were left. They need not be valid yet."""

    fields: dict[str, str]
    new_images: bool  # the study's images have changed since


def keep(
    connection: Connection,
    study_id: str,
    reader: str,
    form: Form,
    revision: int,
    fields: dict[str, str],
) -> None:
    """In place of this person's last draft of the form. The study must be held."""
    discard(connection, study_id, reader, form)
    row = {"study_id": study_id, "reader": reader, "form": form, "revision": revision}
    connection.execute(drafts.insert().values(fields=orjson.dumps(fields).decode(), **row))


def discard(connection: Connection, study_id: str, reader: str, *forms: Form) -> None:
    """Whether or not there are any."""
    own = drafts.c.study_id == study_id, drafts.c.reader == reader
    connection.execute(drafts.delete().where(*own, drafts.c.form.in_(forms)))


def of_reader(connection: Connection, study_id: str, reader: str) -> dict[Form, Draft]:
    """One person's drafts on one study."""
    query = (
        select(drafts.c.form, drafts.c.fields, drafts.c.revision < studies.c.images_revision)
        .join_from(drafts, studies)
        .where(drafts.c.study_id == study_id, drafts.c.reader == reader)
    )
    rows = connection.execute(query)
    return {form: Draft(orjson.loads(fields), changed) for form, fields, changed in rows}
