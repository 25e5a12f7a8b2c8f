"""Forms whose contents are kept as they are filled in. See static/drafts.js."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel

from myopolar.service import drafts
from myopolar.store.drafts import Form
from myopolar.web.dependencies import PageRequest, ToRead
from myopolar.web.errors import from_script
from myopolar.web.rendering import go_to


def add_draft_routes(router: APIRouter, form: Form, model: type[BaseModel]) -> None:
    """To keep the fields that `model` has, valid or not, and to discard them."""

    @router.post(f"/studies/{{study_id}}/{form}/draft")
    def keep(asked: ToRead) -> Response:
        fields = {name: asked.fields[name] for name in model.model_fields if name in asked.fields}
        drafts.keep(asked.service, asked.caller, asked.study_id, asked.revision, form, fields)
        return Response(status_code=204)

    @router.post(f"/studies/{{study_id}}/{form}/discard")
    def discard(asked: ToRead) -> Response:
        return finish(asked, form)


def finish(asked: PageRequest, *forms: Form, then: str | None = None) -> Response:
    """Discard these drafts, and go on: by default, to the study."""
    drafts.discard(asked.service, asked.caller, asked.study_id, *forms)
    going = go_to(asked.request, then or f"/studies/{asked.study_id}")
    # A script would follow a redirect, and so be audited as seeing a page that nobody sees.
    return JSONResponse({"go": going.headers["location"]}) if from_script(asked.request) else going
