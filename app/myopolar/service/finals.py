"""Signing a study's final report, amending it, and showing its versions."""

from datetime import datetime

from sqlalchemy import Connection

from myopolar.domain.caller import Caller
from myopolar.domain.errors import ConflictError, ForbiddenError, NotFoundError, RefusedError
from myopolar.domain.final import Final, Signing, spoken
from myopolar.domain.read import RecordedRead
from myopolar.domain.stored import Images, StoredStudy
from myopolar.service.access import authorize, may_sign
from myopolar.service.draft_impression import draft_impression
from myopolar.service.studies import Studies
from myopolar.store import audit, deliveries, finals, reads, search
from myopolar.store.columns import now
from myopolar.store.database import Database

_SIGN, _AMEND, _VIEW = "sign", "amend", "view final"
_HIDDEN = "The signed report is hidden until you have recorded your own read."


class Finals:
    """A study is held while it is signed, so its signers take turns on any replica."""

    def __init__(self, database: Database, stored: Studies) -> None:
        self._database = database
        self._stored = stored

    def sign(
        self,
        caller: Caller,
        study_id: str,
        signing: Signing,
        revision: int | None = None,
        amends: int | None = None,
    ) -> Final:
        """Add a version, unless this call repeats the one that made the caller's last.

        `revision` and `amends` are the revision and the last version (or 0) that the signer saw.
        Where one is left out, the audit trail tells what they have seen.
        """
        authorize_signing(caller)
        asked_at = now()
        with self._database.write() as connection:
            study = self._stored.held(connection, caller, study_id, revision)
            if signing.impression is None:
                drafted = draft_impression(study, signing.verdict, signing.read)
                signing = signing.model_copy(update={"impression": drafted})
            versions = finals.of_study(connection, study.id)
            acts = audit.acts(connection, caller.name, study.id)
            amends = _version_seen(acts, versions, asked_at) if amends is None else amends
            seen = revision or max((act.revision or 0 for act in acts), default=0)
            if made := _made_already(caller, seen, signing, versions[max(amends - 1, 0) :]):
                return made
            looked = any(act.action == "view" for act in acts)
            stale = looked and seen < finals.images_revision(connection, study.id)
            if stale or study.revision != study.latest_revision:
                raise ConflictError(
                    f"The study has a later revision, {study.latest_revision}. Nothing was signed: "
                    "look at that, and sign again."
                )
            _check_signable(study, signing)
            _check_phases(connection, study, signing)
            _check_aware(versions, amends)
            if self._visible(connection, caller, study.id, versions[-1:]) != versions[-1:]:
                raise ConflictError(f"A colleague has signed this study. {_HIDDEN}")
            finals.add(connection, study, len(versions) + 1, caller, signing)
            signed = finals.of_study(connection, study.id)[-1]
            reads.add(connection, study.id, _as_read(connection, signed))
            deliveries.owe_final(connection, study.id, study.revision, signed.version)
            action = _AMEND if signed.amends else _SIGN
            audit.record(connection, audit.Entry(caller.name, action, study.id, study.revision))
        return signed

    def versions(self, caller: Caller, study_id: str) -> list[Final]:
        """Oldest first. A blinded reader sees no one else's until they have recorded a read."""
        with self._database.write() as connection:
            study = self._stored.find(connection, caller, study_id)
            every = finals.of_study(connection, study.id)
            if found := self._visible(connection, caller, study.id, every):
                audit.record(connection, audit.Entry(caller.name, _VIEW, study.id))
        return found

    def one(self, caller: Caller, study_id: str, version: int | None = None) -> Final:
        """One version, by default the latest."""
        with self._database.write() as connection:
            study = self._stored.find(connection, caller, study_id)
            if not (versions := finals.of_study(connection, study.id)):
                raise NotFoundError("The study has not been signed.")
            if (version := version or len(versions)) > len(versions):
                raise NotFoundError(f"The last version of the signed report is {len(versions)}.")
            final = versions[version - 1]
            if not self._visible(connection, caller, study.id, [final]):
                raise ForbiddenError(_HIDDEN)
            audit.record(connection, audit.Entry(caller.name, _VIEW, study.id, final.revision))
        return final

    def signed_half(self, pair: StoredStudy) -> str | None:
        """Of a study that the caller was shown: the id of a half that has a report of its own."""
        with self._database.read() as connection:
            return finals.signed_half(connection, pair.id)

    def _visible(
        self, connection: Connection, caller: Caller, study_id: str, versions: list[Final]
    ) -> list[Final]:
        hidden = self._stored.hides_from(connection, caller, study_id)
        return [final for final in versions if final.signed_by == caller.name or not hidden]


def authorize_signing(caller: Caller) -> None:
    """Refuse a caller who has not been given the right."""
    authorize(caller, "read")
    if not may_sign(caller):
        raise ForbiddenError(
            "You have no right to sign. The operator gives it with `--signs-as FAMILY^GIVEN`."
        )


def _version_seen(acts: list[audit.Entry], versions: list[Final], asked_at: datetime) -> int:
    """The last version when the caller last looked at the study, or else when they asked."""
    looks = (act.at for act in acts if act.action in ("view", _VIEW, _SIGN, _AMEND))
    looked_at = max(looks, default=asked_at)
    return max((final.version for final in versions if final.signed_at <= looked_at), default=0)


def _made_already(
    caller: Caller, revision: int, signing: Signing, recent: list[Final]
) -> Final | None:
    """Among the version that the caller would amend and any after it."""
    signature = caller.name, caller.signs_as, revision
    own = [f for f in recent if (f.signed_by, f.signer, f.revision) == signature]
    return own[-1] if own and own[-1].says(signing) else None


def _check_signable(study: StoredStudy, signing: Signing) -> None:
    if study.status not in ("done", "nondiagnostic"):
        why = study.reason or "Sign it once it has ended."
        raise ConflictError(f"The study is {study.status}, and cannot be signed. {why}")
    if study.kind != "perfusion" and signing.read.phases:
        raise RefusedError("An MRI study has no stress or rest read. Leave them out.")


def _check_phases(connection: Connection, study: StoredStudy, signing: Signing) -> None:
    """A volume whose fit failed has no map, and can still be read from its slices."""
    if not study.report_json:
        return
    mapped = {view.phase for view in Images.model_validate_json(study.report_json).maps}
    if absent := signing.read.phases.keys() - mapped:
        display = search.display(connection, study.id, study.revision)
        absent -= {view.phase for view in (display.ventricles if display else ())}
    if absent:
        raise RefusedError(
            f"The study has no {min(absent)} images. Nothing was signed: leave that phase out."
        )


def _check_aware(versions: list[Final], amends: int) -> None:
    if amends > len(versions):
        raise ConflictError(f"There is no version {amends} to amend.")
    if amends < len(versions):
        last = versions[-1]
        raise ConflictError(
            f"{spoken(last.signer)} has signed version {last.version} since you looked. "
            "Nothing was signed: read that version, and sign again to amend it."
        )


def _as_read(connection: Connection, final: Final) -> RecordedRead:
    return RecordedRead(
        reader=final.signed_by,
        revision=final.revision,
        recorded_at=final.signed_at,
        opinion_shown=audit.saw_opinion(connection, final.signed_by, final.study_id),
        perfusion=final.perfusion,
        angiography=None,
    )
