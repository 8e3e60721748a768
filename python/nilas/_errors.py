"""A kind of error for each exit code of the command."""

from nilas._types import Report

__all__ = [
    "CommitUnknownError",
    "ConflictError",
    "DamagedError",
    "Error",
    "FailedError",
    "PartlyDoneError",
    "StoppedError",
    "UsageError",
]


class Error(RuntimeError):
    """A command failed. `reports` are those that it printed first, and `report` is the one about the failure."""

    def __init__(
        self, message: str, exit_code: int = 1, report: Report | None = None, reports: list[Report] | None = None
    ) -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.report = report or {}
        self.reports = reports or []


class FailedError(Error):
    """Exit code 1: the command failed, and nothing changed."""


class UsageError(Error):
    """Exit code 2: an argument is missing or malformed."""


class ConflictError(Error):
    """Exit code 3: another writer got in the way, and nothing changed."""


class CommitUnknownError(Error):
    """Exit code 4: a commit may or may not have landed. The message says how to go on."""


class PartlyDoneError(Error):
    """Exit code 5: some commits stand. The same call does the rest."""


class DamagedError(Error):
    """Exit code 6: `verify` found damage, which `report["problems"]` lists."""


class StoppedError(Error):
    """Exit codes above 128: a signal ended the command."""


_BY_CODE = dict(
    enumerate([FailedError, UsageError, ConflictError, CommitUnknownError, PartlyDoneError, DamagedError], 1)
)


def of_code(exit_code: int) -> type[Error]:
    return _BY_CODE.get(exit_code, StoppedError)


def usage(message: str) -> UsageError:
    return UsageError(message, 2)
