"""Holds back each jump that its own day can't vouch for, and settles it on a later bar."""

from dataclasses import dataclass

import numpy as np

from tasks.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.evidence import JUMP, Jump
from tasks.panel.moves import Moves
from tasks.panel.quality import CONFIRMED, REBASED, SPIKE, UNSETTLED, Finding, Findings

NOT_YET = -1


@dataclass(frozen=True)
class Returns:
    log_return: Array
    is_suspect: Array
    settled_return: Array
    # Positions in the bars' dates.
    known_day: Array


def settle_returns(bars: Bars, moves: Moves, findings: Findings) -> Returns:
    returns = Returns(
        moves.log_return.astype("f4"), np.zeros(len(bars), bool), moves.log_return.astype("f4"), bars.day.copy()
    )
    is_jump = (np.abs(moves.log_return) > JUMP) | moves.is_adrift
    verdicts: dict[int, Finding] = {}
    judged_to = 0
    for row in np.flatnonzero(is_jump).tolist():
        if row > judged_to and not Jump(bars, moves, row).is_plainly_real():
            judged_to, found = _follow(bars, moves, is_jump, row)
            _record(returns, bars, moves, found, judged_to)
            verdicts |= found
    _report(bars, moves, returns, verdicts, findings)
    return returns


def _follow(bars: Bars, moves: Moves, is_jump: Array, first: int) -> tuple[int, dict[int, Finding]]:
    """The bar that settles the suspect at `first` (or the ticker's last), and the verdict on each suspect up to it."""
    drift = moves.log_return[first]
    row = first + 1
    while row < len(bars) and not bars.is_first[row]:
        before, drift = drift, drift + moves.log_return[row]
        if abs(drift) < min(JUMP, abs(before) / 2) and not moves.is_adrift[row]:
            return row, dict.fromkeys(range(first, row), SPIKE)
        goes_on = moves.log_return[row] * before > 0
        if not is_jump[row] or (goes_on and Jump(bars, moves, row).is_plainly_real()):
            is_one_way = np.ptp(np.sign(moves.log_return[first:row])) == 0
            return row, {
                suspect: CONFIRMED if is_one_way and Jump(bars, moves, suspect).is_borne_out(row) else REBASED
                for suspect in range(first, row)
            }
        row += 1
    return row - 1, dict.fromkeys(range(first, row), UNSETTLED)


def _record(returns: Returns, bars: Bars, moves: Moves, verdicts: dict[int, Finding], settling_row: int) -> None:
    for row, verdict in verdicts.items():
        returns.is_suspect[row] = True
        returns.log_return[row] = np.nan
        returns.known_day[row] = NOT_YET if verdict is UNSETTLED else bars.day[settling_row]
        if verdict is not CONFIRMED:
            returns.settled_return[row] = np.nan
    if UNSETTLED not in verdicts.values():
        spanned = [row for row, verdict in verdicts.items() if verdict is not REBASED]
        returns.log_return[settling_row] = moves.log_return[[*spanned, settling_row]].sum()
        if SPIKE in verdicts.values():
            returns.settled_return[settling_row] = returns.log_return[settling_row]


def _report(bars: Bars, moves: Moves, returns: Returns, verdicts: dict[int, Finding], findings: Findings) -> None:
    for finding in (SPIKE, REBASED, CONFIRMED, UNSETTLED):
        rows = [row for row, verdict in verdicts.items() if verdict is finding]
        findings.add(
            finding,
            ticker=bars.tickers[bars.code[rows]],
            date=bars.dates[bars.day[rows]],
            detail=[
                f"the price went to {np.exp(moves.log_return[row]):.3g} times the last, {finding.detail}"
                for row in rows
            ],
            known_on=None if finding is UNSETTLED else bars.dates[returns.known_day[rows]],
        )
