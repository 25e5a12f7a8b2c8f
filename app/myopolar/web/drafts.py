"""Forms whose contents are kept as they are filled in. See static/drafts.js."""

from pydantic import BaseModel
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from myopolar.service import drafts
from myopolar.store.drafts import Form
from myopolar.web.errors import from_script
from myopolar.web.rendering import go_to
from myopolar.web.routing import PageRequest, route


def draft_routes(form: Form, model: type[BaseModel]) -> list[Route]:
    """To keep the fields that `model` has, valid or not, and to discard them."""

    def keep(asked: PageRequest) -> Response:
        fields = {name: asked.fields[name] for name in model.model_fields if name in asked.fields}
        drafts.keep(asked.service, asked.caller, asked.study_id, asked.revision, form, fields)
        return Response(status_code=204)

    def discard(asked: PageRequest) -> Response:
        return finish(asked, form)

    return [
        route("POST", f"/studies/{{study_id}}/{form}/draft", keep, "read"),
        route("POST", f"/studies/{{study_id}}/{form}/discard", discard, "read"),
    ]


def finish(asked: PageRequest, *forms: Form, then: str | None = None) -> Response:
    """Discard these drafts, and go on: by default, to the study."""
    drafts.discard(asked.service, asked.caller, asked.study_id, *forms)
    going = go_to(asked.request, then or f"/studies/{asked.study_id}")
    # A script would follow a redirect, and so be audited as seeing a page that nobody sees.
    return JSONResponse({"go": going.headers["location"]}) if from_script(asked.request) else going
