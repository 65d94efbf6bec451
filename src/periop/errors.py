"""The error that a user can put right."""


class InputError(ValueError):
    """Input was refused and nothing changed. The message names the cause and the fix."""
