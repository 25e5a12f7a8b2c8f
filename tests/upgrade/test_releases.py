"""What each release stored opens whole. `make.py` froze the data, with that release's answers."""

import json
import tarfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import select

from harness.deployment import Deployment
from harness.processes import eventually
from myopolar.domain.submission import Submission
from myopolar.imaging.logistic import logit
from myopolar.inference.bundle import Bundle
from myopolar.inference.pipeline import Pipeline
from myopolar.jobs.delivery.attempts import deliver_next
from myopolar.service.core import Service
from myopolar.settings import Settings
from myopolar.store import audit, deliveries
from myopolar.store.database import Database
from myopolar.store.tables import deliveries as table
from myopolar.store.tables import drift_entries, studies, uploads
from tests.signing import FIRST, NORMAL
from tests.upgrade import databases, outside
from tests.upgrade.outside import client, ended, get

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def frozen(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    with tarfile.open(request.param / "stored.tar.xz", "r|xz") as archive:
        for member in archive:
            if member.isfile():
                (path := folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
    return folder


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_stored_database_opens_whole_and_work_goes_on(frozen, kind, postgres, tmp_path):
    then = json.loads((frozen / kind / "answers.json").read_text())
    settings = databases.settings_of(kind, postgres) | {"blind_reads": True, "quiet_s": 0.1}
    with outside.destinations() as destinations:
        site = Deployment(tmp_path, destinations=destinations.setting, **settings)
        databases.restore(frozen / kind, site)
        with site:
            callers = {name: client(site, key) for name, key in then["keys"].items()}
            check_keys_and_accounts(site, callers)
            check_revisions(site, callers["admin"], then)
            check_who_revised(callers["admin"], then)
            check_work_in_hand(callers["admin"], destinations, then)
            check_records(site, callers, then)
            check_repeated_requests(callers, frozen / "inputs", then)
            check_a_new_study(callers, frozen / "inputs", then)
            check_as_priors(callers["admin"], then)
            check_drift(site, callers["admin"])
    # With no destinations, since rendering every new result would double the time.
    with Deployment(tmp_path, **settings) as site:
        admin = client(site, then["keys"]["admin"])
        check_analysing_again(admin, then)
        check_settling(admin)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_half_that_was_erased_leaves_no_image_in_its_pair(frozen, kind, postgres, tmp_path):
    then = json.loads((frozen / kind / "answers.json").read_text())
    settled = {
        r["study"]["id"] for r in then["revisions"] if r["study"]["patient"]["id"] == "SETTLED"
    }
    [(half, whole)] = [
        (entry["subject"], entry["action"].split()[-1])
        for entry in then["audit"]
        if entry["action"].startswith("pair into") and entry["subject"] in settled
    ]
    site = Deployment(tmp_path, **databases.settings_of(kind, postgres))
    databases.restore(frozen / kind, site)
    with closing(Database(Settings(**site.settings), migrate=False)) as database:
        with database.write() as connection:
            query = select(uploads.c.name).where(uploads.c.study_id == half)
            [erased] = connection.scalars(query)
            # The two statements of an erasure under release 0.1.0.
            connection.execute(studies.delete().where(studies.c.id == half))
            audit.record(connection, audit.Entry("key:admin", "erase", half))
        site.run("migrate")
        with database.read() as connection:
            assert erased not in connection.scalars(select(uploads.c.name)).all()
            check_observations(connection, then, half)
    with site:
        admin = client(site, then["keys"]["admin"])
        for stored in (r for r in then["revisions"] if r["study"]["id"] == whole):
            answer = admin.get(f"/studies/{whole}?revision={stored['study']['revision']}")
            assert f'"report":{stored["report"]}' in answer.text
        again = outside.analysed_again(admin, [whole])[whole]
        assert [view[0] for view in outline(again)["views"]] == ["rest"]


def test_what_a_chart_was_sent_is_retired_by_a_signature(frozen, fhir_server, tmp_path):
    """That release left each revision live beside the next."""
    then = json.loads((frozen / "sqlite" / "answers.json").read_text())
    sent, patients = defaultdict(list), {}
    for stored in then["revisions"]:
        if urls := stored["documents"].get("fhir"):
            sent[stored["study"]["id"]].append(urls)
            patients[stored["study"]["id"]] = stored["study"]["patient"]["id"]
    study_id = max(filter(patients.get, sent), key=lambda one: len(sent[one]))
    assert len(sent[study_id]) > 1
    fhir_server.clear()
    patient = fhir_server.add_patient(patients[study_id])
    site = Deployment(tmp_path)
    databases.restore(frozen / "sqlite", site)
    ehr = fhir_server.destination | {"research": True, "pdf": False}
    service = Service(Settings(**site.settings, destinations={"ehr": ehr}))
    with closing(service.database) as database:
        with database.write() as connection:  # as if its pending ones had gone too
            connection.execute(table.update().values(status="sent", due_at=None))
        service.finals.sign(FIRST, study_id, NORMAL)
        assert deliver_next(service.settings, database, "ehr")
    kinds = "DiagnosticReport", "Observation"
    held = {f"{k}/{one['id']}": one["status"] for k in kinds for one in fhir_server.search(k)}
    assert {held.pop(url) for urls in sent[study_id] for url in urls} == {"cancelled"}
    assert set(held.values()) == {"final"}
    assert fhir_server.search("DiagnosticReport", patient=patient, status="final")


def check_as_priors(admin, then):
    """Each patient comes again with the same maps, and so with no change."""
    latest = {stored["study"]["id"]: stored for stored in then["revisions"]}
    compared = 0
    for study in (admin.get(f"/studies/{study_id}").json() for study_id in latest):
        old = (study["report"] or {}).get("maps")
        if not old or "verdict" in study["report"] or not study["patient"]["id"] or compared == 4:
            continue
        names = "phase", "position", "attenuation_corrected", "values"
        again = {"maps": [{name: view[name] for name in names} for view in old]}
        again |= {"patient": study["patient"], "origin": study["origin"]}
        new = admin.post("/classify?wait=60", json=again).json()
        found = admin.get(f"/studies/{new['id']}/comparison", params={"with": study["id"]}).json()
        assert (found["changed"], found["prior"]["verdict"]) == (False, study["verdict"])
        admin.delete(f"/studies/{new['id']}").raise_for_status()
        compared += 1
    assert compared == 4


def check_drift(site, admin):
    """Every stored perfusion study comes to be counted, and each that has a report by its map."""
    eventually(lambda: "\nmyopolar_drift_uncounted 0.0" in admin.get("/metrics").text)
    listed = admin.get("/studies?limit=500").json()["items"]
    ended = ("done", "nondiagnostic", "failed")
    expected = {
        s["id"]: s["status"] == "done"
        for s in listed
        if s["kind"] == "perfusion" and s["status"] in ended
    }
    with closing(Database(Settings(**site.settings))) as database, database.read() as connection:
        entries = connection.execute(select(drift_entries)).all()
    assert {entry.study_id: bool(entry.departure) for entry in entries} == expected
    # The one study that was nondiagnostic came as a map, so no fit failed.
    assert [
        (e.failed_fit, e.corrected_fit) for e in entries if e.failed_fit or e.corrected_fit
    ] == [(0, 1)]


def check_who_revised(admin, then):
    causes = {"correct fit": "fit-corrected", "reanalyse": "reanalysed"}
    kept = {stored["study"]["id"] for stored in then["revisions"]}
    deeds = [e for e in then["audit"] if e["action"] in causes and e["subject"] in kept]
    assert {entry["action"] for entry in deeds} == causes.keys()
    for entry in deeds:
        history = admin.get(f"/studies/{entry['subject']}/revisions").json()
        assert history[0]["cause"] == "received"
        record = history[entry["revision"] - 1]
        assert (record["made_by"], record["cause"]) == (entry["actor"], causes[entry["action"]])


def check_observations(connection, then, erased_id):
    """A withdrawal will name as many resources as the release put in each bundle."""
    expected = defaultdict(dict)
    for stored in then["revisions"]:
        if bundle := stored["documents"].get("fhir"):
            expected[stored["study"]["id"]][stored["study"]["revision"], 0] = len(bundle) - 1
    del expected[erased_id]
    assert expected
    assert {one: deliveries.observations(connection, one, "ehr") for one in expected} == expected


def test_a_sites_bundles_as_folders_give_the_probabilities_they_gave(frozen, tmp_path):
    for then in json.loads((frozen / "classified.json").read_text()):
        assert_same_opinion(outside.classify(Deployment(tmp_path), frozen, then), then["report"])


def test_a_bundle_with_no_camera_takes_any_and_says_so(frozen):
    bundle = Bundle.read(frozen / "bundles" / "perfusion")
    request = json.loads((frozen / "inputs" / "in-scope.json").read_text())
    sent = [request, request | {"camera": "Any"}, request | {"tracer": "Rb-82"}]
    plain, with_camera, other = (
        outcome.report
        for outcome in Pipeline(bundle, "cpu").run(
            [Submission(json.dumps(s).encode()) for s in sent]
        )
    )
    assert (with_camera.abnormal, with_camera.model.sha256) == (plain.abnormal, bundle.sha256)
    assert "camera-unchecked" in [finding.code for finding in with_camera.quality]
    # The starter that it carries has the hash that the release gave it.
    history = json.loads((frozen / "sqlite" / "answers.json").read_text())["bundles"]
    assert other.model.name == "starter"
    assert other.model.sha256[:12] in str(history)


def check_keys_and_accounts(site, callers):
    assert callers["old"].get("/studies").status_code == 401
    assert callers["sender"].get("/pairs").status_code == 403
    assert callers["other"].get("/deliveries").status_code == 403
    assert outside.signed_in(site, "reader").get("/room/performance").status_code == 200
    assert outside.signed_in(site, "disabled") is None


def check_revisions(site, admin, then):
    room = outside.signed_in(site, "admin")
    for stored in then["revisions"]:
        study, report = stored["study"], json.loads(stored["report"])
        name = f"{study['patient']['id']}, revision {study['revision']}"
        answer = admin.get(f"/studies/{study['id']}?revision={study['revision']}")
        assert_holds(answer.json(), study | {"report": report}, name)
        assert f'"report":{stored["report"]}' in answer.text, name
        documents = outside.documents(admin, room, study)
        verdict = answer.json()["verdict"]
        assert verdict == (report and expected_verdict(report)), name
        if report:
            for form, document in documents.items():
                assert f"{verdict.capitalize()}study" in letters(document["text"]), (name, form)
        said = report["impression"] if report else study["reason"]
        for form, ids in stored["documents"].items():
            assert letters(said) in letters(documents[form]["text"]), (name, form)
            assert set(ids) <= set(documents[form]["ids"]), (name, form)
    assert admin.get(f"/studies/{then['erased']}").status_code == 404
    listed = get(admin, "/studies?status=done")["items"]
    for verdict in ("equivocal", "abnormal"):
        found = {s["id"] for s in get(admin, f"/studies?finding={verdict}")["items"]}
        assert found >= {s["id"] for s in listed if s["verdict"] == verdict} != set()


def expected_verdict(report):
    """These have no other cause for doubt. test_verdicts.py has the others."""
    call = report["abnormal"]
    if call["positive"]:
        return "abnormal"
    near = logit(call["threshold"]) - logit(call["probability"]) <= 1.1
    return "equivocal" if near or report["sss"] is None else "normal"


def check_work_in_hand(admin, destinations, then):
    """The study that was arriving ends, and what was pending goes out, but nothing else does."""
    assert outline(ended(admin, then["received"]["id"])) == outline(then["received"])
    outside.wait_for_deliveries(admin)
    # The result that is made now is not the one that the release made, and has ids of its own.
    for name, made_now in {"pacs": 3, "ehr": 1, "hook": 1}.items():
        ids, ids_then = set(destinations.ids()[name]), set(then["delivered"][name])
        ids_then |= replaced_by_pending(then) if name == "ehr" else set()
        assert len(ids - ids_then) == len(ids_then - ids) == made_now, name
    assert all(webhook_id.startswith(then["received"]["id"]) for webhook_id in ids ^ ids_then)
    now = {delivery["id"]: delivery for delivery in get(admin, "/deliveries?limit=1000")}
    for delivery in then["deliveries"]:
        if delivery["status"] == "pending":
            same = ("id", "study_id", "revision", "destination", "created_at")
            delivery = {field: delivery[field] for field in same} | {"status": "sent"}
        assert_holds(now[delivery["id"]], delivery, "delivery")


def replaced_by_pending(then):
    """The FHIR reports that a pending revision retires, which the release would have left live."""
    pending = {d["study_id"]: d["revision"] for d in then["deliveries"] if d["status"] == "pending"}
    return {
        stored["documents"]["fhir"][0]
        for stored in then["revisions"]
        if stored["study"]["revision"] < pending.get(stored["study"]["id"], 0)
    }


def check_records(site, callers, then):
    """Reads, pairs, lists, who is blinded to what, the audit trail and the bundles' history."""
    # Release 0.1.0 listed both halves of a pair that a person settled. One now stands for both.
    settled = {
        r["study"]["id"] for r in then["revisions"] if r["study"]["patient"]["id"] == "SETTLED"
    }
    [half] = [
        s for one in settled if (s := get(callers["admin"], f"/studies/{one}"))["paired_into"]
    ]
    [whole] = get(callers["admin"], f"/studies?accession={half['accession']}")["items"]
    for code in (half["accession"].swapcase(), "Settled"):
        assert whole in get(callers["admin"], f"/studies?search={code}")["items"]
    assert (half["status"], half["paired_into"]) == ("done", whole["id"])
    for caller, answers in then["records"].items():
        for path, answer in answers.items():
            now = get(callers[caller], path)
            if "items" in now:
                now["items"] = [s for s in now["items"] if s["id"] != then["received"]["id"]]
                answer["items"] = [s for s in answer["items"] if s["id"] != half["id"]]
            assert_holds(now, answer, f"{path} for {caller}")
    trail = [json.loads(line) for line in site.run("audit").splitlines()]
    assert_holds(trail[: len(then["audit"])], then["audit"], "audit")
    history = site.run("models")
    assert [bundle for bundle in then["bundles"] if bundle not in history] == []


def check_repeated_requests(callers, inputs, then):
    """An idempotency key and an instance that the release took are still known."""
    sender, before = callers["sender"], get(callers["sender"], "/studies")
    headers = {"Content-Type": "application/json", "Idempotency-Key": "once"}
    same, other = (
        sender.post("/classify", content=(inputs / name).read_bytes(), headers=headers)
        for name in ("lad-ischaemia.json", "normal.json")
    )
    assert (same.json()["id"], other.status_code) == (then["keyed"], 422)
    outside.stow(sender, (inputs / "stow.dcm").read_bytes())
    assert get(sender, "/studies") == before


def check_a_new_study(callers, inputs, then):
    admin = callers["admin"]
    files = {"stress": ("map.csv", (inputs / "lad-stress.csv").read_bytes())}
    study = callers["sender"].post("/classify?wait=60", files=files).raise_for_status().json()
    assert study["status"] == "done"
    read = {"perfusion": {"abnormal": True}}
    admin.put(f"/studies/{study['id']}/read", json=read).raise_for_status()
    owed = get(admin, f"/studies/{study['id']}/deliveries")
    assert min(new["id"] for new in owed) > max(old["id"] for old in then["deliveries"])


def check_analysing_again(admin, then):
    for study_id, now in outside.analysed_again(admin, then["again"]).items():
        study = then["again"][study_id]
        if study["report"] and any(
            "patient's id" in f["message"] for f in study["report"]["quality"]
        ):
            # Release 0.1.0 kept the files' own identifiers beside a pseudonym.
            patient = study["patient"] | dict.fromkeys(("issuer", "name", "birth_date"))
            study = study | {"patient": patient, "accession": None, "study_uid": None}
        assert outline(now) == outline(study)
        # A volume's map comes from the ventricle network, which is no part of a bundle.
        if study["report"] and not any(
            m["form"] == "volume" for m in study["report"].get("maps", [])
        ):
            assert_same_opinion(now["report"], study["report"])


def check_settling(admin):
    [pair] = get(admin, "/pairs")
    choice = {"partner": pair["candidates"][0]["id"]}
    joined = admin.put(f"/pairs/{pair['study']['id']}", json=choice).raise_for_status().json()
    assert [view[0] for view in outline(ended(admin, joined["id"]))["views"]] == ["rest", "stress"]
    assert get(admin, "/pairs") == []
    for patient in ("JOINED", "SETTLED"):
        listed = f"/studies?patient={patient}"
        before = get(admin, listed)["items"]
        [whole] = [s for s in before if len(outline(ended(admin, s["id"]))["views"]) == 2]
        admin.delete(f"/pairs/{whole['id']}").raise_for_status()
        after = get(admin, listed)["items"]
        assert [len(outline(ended(admin, s["id"]))["views"]) for s in after] == [1] * (
            len(before) + 1
        )


def outline(study):
    """What a new analysis must keep: whose study it is, how it ends, and what it was made from."""
    report = study["report"] or {}
    facts = ("patient", "accession", "study_uid", "revision", "status")
    return {fact: study[fact] for fact in facts} | {
        "bundle": report and bundle_of(report),
        "series": {s["series_uid"] for s in report.get("series", []) if s["used"]},
        "views": sorted(
            (m["phase"], m["form"], bool(m["ventricle"] and m["ventricle"]["corrected"]))
            for m in report.get("maps", [])
        ),
    }


def bundle_of(report):
    """Release 0.1.0 named the site's bundle also where the starter that it carries ran."""
    if any(finding["code"] == "outside-scope" for finding in report["quality"]):
        return "the starter"
    return report["model"]["sha256"]


def assert_same_opinion(report, then):
    now, expected = dict(probabilities(report)), dict(probabilities(then))
    assert expected
    assert bundle_of(report) == bundle_of(then)
    # Reports round to four places, and another processor may round the other way.
    assert {path: now.get(path) for path in expected} == pytest.approx(expected, abs=2e-4)


def probabilities(value, path=""):
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from probabilities(part, f"{path}/{key}")
    elif any(word in path for word in ("probabilit", "enhancement", "cad/segments")) or (
        # Release 0.1.0 moved the thresholds of maps and territories from study to study.
        path.endswith("threshold") and not path.startswith("/maps") and "/defect/" not in path
    ):
        yield path, value


def assert_holds(now, then, where):
    """All that was answered then is answered now. A later release may add fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, part in then.items():
            assert key in now, f"{where}/{key}"
            assert_holds(now[key], part, f"{where}/{key}")
    elif isinstance(then, list) and isinstance(now, list):
        assert len(now) == len(then), where
        for index, part in enumerate(then):
            assert_holds(now[index], part, f"{where}/{index}")
    else:
        assert now == then, where


def letters(text):
    """Typesetting changes spaces, hyphens and quotation marks."""
    return "".join(filter(str.isalnum, text))
