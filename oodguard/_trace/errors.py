"""The failures that a user can mend. Each message names the cause and the mend."""


class OodguardError(Exception):
    """An expected failure: the command line prints its message and exits with 2."""


class InputError(OodguardError, ValueError):
    """A file, row, argument or setting cannot be used as it is."""


class NotFoundError(OodguardError, LookupError):
    """The named app, baseline, trace or other stored thing does not exist."""


class NoBaselineError(NotFoundError):
    """The app has nothing to be scored against yet."""


class ConflictError(OodguardError):
    """Someone else changed or holds the thing first."""


class UnavailableError(OodguardError):
    """The database, a model or another service is away; the same call may work later."""


class DamagedError(UnavailableError):
    """A part of the database cannot be read. Work that needs only other parts can go on."""


class MissingExtraError(OodguardError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. "
            f'In the oodguard checkout, run: pip install ".[{extra}]"'
        )
