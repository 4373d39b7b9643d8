"""The exceptions, one for each kind of the library's errors that a program can act on."""

import builtins


class Error(Exception):
    """The base of planelink's exceptions. A failed driver call raises it as it is."""

    __module__ = "planelink"


class InvalidError(Error, ValueError):
    """An argument is wrong, or a frame or link is used after its end."""

    __module__ = "planelink"


class UnavailableError(Error):
    """The machine or the renderer rules out what was asked."""

    __module__ = "planelink"


class BusyError(Error):
    """The link has a consumer already."""

    __module__ = "planelink"


class TimeoutError(Error, builtins.TimeoutError):
    """The renderer did not publish, answer or draw in time. A link that raised it can be iterated again."""

    __module__ = "planelink"


class DisconnectedError(Error, ConnectionError):
    """The renderer died, broke the protocol, or dropped this consumer. Connect anew."""

    __module__ = "planelink"
