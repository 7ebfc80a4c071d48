"""`debugtrt.load`: a recording that Jupyter shows as its page."""

from __future__ import annotations

import html
import os

from ..query import reader
from ..query.recording import Recording


class ViewableRecording(Recording):
    def _repr_html_(self) -> str:
        """The page in a frame, which keeps its styles and keys apart from the notebook's."""
        from . import layout
        from .html import render

        if not layout.available():
            return f"<p>{html.escape(layout.MISSING)}</p>"
        return (
            '<iframe title="debugtrt report" sandbox="allow-scripts" '
            'style="width: 100%; height: 720px; border: 1px solid #8886" '
            f'srcdoc="{html.escape(render(self))}"></iframe>'
            "<small>This output holds lines of your source code, and is saved with the "
            "notebook.</small>"
        )


def load(directory: str | os.PathLike[str]) -> Recording:
    """Open the recording in a folder, a `.zip` or a `.tar.gz`, or one compile's file.

    A file that can't be read is left out, with a warning on standard error.

    Raises:
        RecordingError: It is missing, or has no file that can be read.
    """
    return ViewableRecording(**vars(reader.load(directory)))
