"""The failures that users meet. Their messages are shown as they are, with no traceback."""


class NearkinError(Exception):
    """A failure that may pass, so that a retry makes sense."""


class InputError(NearkinError):
    """Bad input or usage, which no retry mends. The message names the place, the cause and the remedy."""


class BeforeInputError(InputError):
    """The day that was asked for lies before the input's first."""


class RefusalError(InputError):
    """A finished result wasn't published, because a guard or the quality gate found it suspect."""


class CancelledError(NearkinError):
    """The run was stopped from outside."""
