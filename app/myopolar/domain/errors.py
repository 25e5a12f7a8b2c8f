"""Errors meant for a person. Each message names the cause and the cure."""


class MyopolarError(Exception):
    """An expected failure, with the HTTP status that reports it.

    Messages may quote the caller's input, so they go to the caller and never to a log.
    """

    status = 500


class UnauthenticatedError(MyopolarError):
    """No valid key or session."""

    status = 401


class ForbiddenError(MyopolarError):
    """The caller's role does not allow the action."""

    status = 403


class NotFoundError(MyopolarError):
    """No such thing, or none that this caller may see."""

    status = 404


class ConflictError(MyopolarError):
    """The action does not fit the present state."""

    status = 409


class TooLargeError(MyopolarError):
    """Input past a stated size limit."""

    status = 413


class RefusedError(MyopolarError):
    """Input that is wrong, damaged or ambiguous."""

    status = 422


class NondiagnosticError(MyopolarError):
    """The images were read, and are not good enough for an opinion."""

    status = 422


class BusyError(MyopolarError):
    """Too much work is waiting, or too many attempts were made."""

    status = 429


class UnavailableError(MyopolarError):
    """A part that the service needs is missing or down."""

    status = 503


class UndeliveredError(Exception):
    """The attempt failed, and will be repeated unless that is `final`.

    The message is stored and shown, so it never quotes the peer, the address or the study. The
    peer's own words are in `answer`, which is as confidential as the report.
    """

    def __init__(
        self, message: str, answer: str | None = None, final: bool = False, wait_s: float = 0
    ) -> None:
        super().__init__(message)
        self.answer, self.final, self.wait_s = answer, final, wait_s
