"""Where a history's training span ends and its validation span begins."""

from dataclasses import dataclass

VALIDATION_SHARE = 0.12
MIN_VALIDATION_SESSIONS = 20
MAX_VALIDATION_SESSIONS = 250


@dataclass(frozen=True)
class Split:
    """Positions among the sessions. Training labels end before validation's first session."""

    training_end: int
    validation_start: int

    @classmethod
    def of(cls, sessions: int, horizon: int) -> "Split":
        length = min(max(round(sessions * VALIDATION_SHARE), MIN_VALIDATION_SESSIONS), MAX_VALIDATION_SESSIONS)
        length = max(length, 3 * horizon)
        return cls(training_end=sessions - length - horizon, validation_start=sessions - length)
