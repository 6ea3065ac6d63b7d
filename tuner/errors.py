"""The error for mistakes that a user can put right."""


class UsageError(ValueError):
    """The command prints this as one line, without a traceback."""
