class CaptureError(Exception):
    """The function cannot become a fusion, or that fusion cannot replace it."""


class CheckError(RuntimeError):
    """A run-time check of the captured function has failed."""


class ProgramError(Exception):
    """The `fusescope` program failed. The text is its own message."""


class Untranslatable(Exception):
    """No op of a fusion means the same, so the PyTorch op becomes a boundary."""
