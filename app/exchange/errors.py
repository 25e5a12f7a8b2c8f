"""Why a delivery did not go."""


class UndeliveredError(Exception):
    """The attempt failed and will be repeated.

    The message is stored and shown, so it never quotes the peer, the address or the study.
    """
