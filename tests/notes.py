import pandas as pd

from storage.notes import read_notes
from storage.tables import Ref
from tasks.messages import in_words


def worded(notes):
    """A stage's or a run's notes as the user reads them."""
    if not isinstance(notes, list):
        notes = read_notes(notes.arrow() if isinstance(notes, Ref) else notes)
    rows = [(note.is_warning, in_words(note)) for note in notes]
    return pd.DataFrame(rows, columns=["is_warning", "message"]).astype({"is_warning": bool, "message": str})
