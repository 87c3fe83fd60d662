"""shimobserve's recordings, CSV or .shim, as pandas data. docs/scripts.md has examples."""

from .loading import load, read
from .recording import Recording, RecordingError
from .tasks import select

__all__ = ["Recording", "RecordingError", "load", "read", "select"]
