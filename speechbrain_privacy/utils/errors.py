"""Exceptions for invalid user input."""


class PrivacyError(ValueError):
    """Base class for invalid input. The message names the input and cause."""


class AudioError(PrivacyError):
    """A recording, or the requested channel or segments, cannot be read."""


class UndecodableError(AudioError):
    """A file contains no decodable audio. It can still be sealed."""

    def __init__(self, name: object, cause: str) -> None:
        super().__init__(name, cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.cause}"


class ParticipantError(AudioError):
    """A recording has several voices, and the participant's is unknown."""

    HINT = (
        "give --interviewer with 10 s of each interviewer, --table, --segments "
        "or --channel; --all-speakers scores every voice together"
    )

    def __init__(self, name: object, cause: str) -> None:
        super().__init__(name, cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.cause}; {self.HINT}"


class RedactionError(AudioError):
    """A recording's identifying words cannot be removed reliably."""


class ProtectedFileError(PrivacyError):
    """A protected file is corrupt, or the wrong type for the operation."""


class KeyFileError(PrivacyError):
    """A key is malformed, or cannot decrypt a seal."""


class ModelError(PrivacyError):
    """A model cannot be found or read, or does not match its input."""


class FrontEndError(ModelError):
    """The front end cannot be loaded, so no clear audio can be processed."""


class MissingExtraError(FrontEndError):
    """An optional dependency is not installed."""


class CorpusError(PrivacyError):
    """A corpus, a table or a training configuration is invalid."""


class SettingsError(PrivacyError):
    """A hyperparameter is missing, unknown or out of range."""


class UserCodeError(PrivacyError):
    """A user's recipe raised the exception in ``__cause__``."""


class HubError(PrivacyError):
    """A model may not be published, or the upload failed."""


class WorkspaceError(PrivacyError):
    """A workspace is missing, corrupt, from another run or lacks a speaker."""


def format_error(error: Exception) -> str:
    """Return ``error`` as a one-line message with its filename and cause."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error)
