"""Holds back each jump that its own day can't vouch for, and settles it on a later bar."""

from dataclasses import dataclass

import numpy as np

from tasks.grid import Array
from tasks.panel.bars import Bars
from tasks.panel.evidence import JUMP, Jump, find_jumps
from tasks.panel.moves import Moves
from tasks.panel.quality import CONFIRMED, REBASED, SPIKE, UNSETTLED, Finding, Findings

NOT_YET = -1

Verdicts = dict[int, Finding]


@dataclass(frozen=True)
class Returns:
    log_return: Array
    is_suspect: Array
    settled_return: Array
    doubtful_return: Array
    # Positions in the bars' dates.
    known_day: Array


def settle_returns(bars: Bars, moves: Moves, has_price_limit: bool, findings: Findings) -> Returns:
    face_value = moves.log_return.astype("f4")
    returns = Returns(face_value, np.zeros(len(bars), bool), face_value.copy(), moves.overruled_step, bars.day.copy())
    jumps = {row: Jump(bars, moves, row, has_price_limit) for row in find_jumps(moves).tolist()}
    verdicts: Verdicts = {}
    judged_to = 0
    for row, jump in jumps.items():
        if row > judged_to and not jump.is_plainly_real():
            judged_to, found = _follow(bars, moves, jumps, row)
            _record(returns, bars, moves, found, judged_to)
            verdicts |= found
    _report(bars, moves, returns, verdicts, findings)
    return returns


def _follow(bars: Bars, moves: Moves, jumps: dict[int, Jump], first: int) -> tuple[int, Verdicts]:
    """The bar that settles the suspect at `first` (or the ticker's last), and the verdict on each suspect up to it."""
    drift = moves.log_return[first]
    row = first + 1
    while row < len(bars) and not bars.is_first[row]:
        suspects = range(first, row)
        before, drift = drift, drift + moves.log_return[row]
        is_back_in_its_bar = moves.is_adrift[first] and not np.isnan(moves.log_high[row])
        if abs(drift) < JUMP and (abs(drift) < abs(before) / 2 or is_back_in_its_bar) and not moves.is_adrift[row]:
            return row, dict.fromkeys(suspects, SPIKE)
        if row not in jumps or (moves.log_return[row] * before > 0 and jumps[row].is_plainly_real()):
            is_one_way = np.ptp(np.sign(moves.log_return[first:row])) == 0
            return row, {at: CONFIRMED if is_one_way and jumps[at].is_borne_out(row) else REBASED for at in suspects}
        row += 1
    return row - 1, dict.fromkeys(range(first, row), UNSETTLED)


def _record(returns: Returns, bars: Bars, moves: Moves, verdicts: Verdicts, settling_row: int) -> None:
    for row, verdict in verdicts.items():
        returns.is_suspect[row] = True
        returns.log_return[row] = np.nan
        returns.known_day[row] = NOT_YET if verdict is UNSETTLED else bars.day[settling_row]
        if verdict is not CONFIRMED:
            returns.settled_return[row] = np.nan
        if verdict in (REBASED, UNSETTLED):
            returns.doubtful_return[row] = moves.log_return[row]
    if UNSETTLED not in verdicts.values():
        spanned = [row for row, verdict in verdicts.items() if verdict is not REBASED]
        returns.log_return[settling_row] = moves.log_return[[*spanned, settling_row]].sum()
        if SPIKE in verdicts.values():
            returns.settled_return[settling_row] = returns.log_return[settling_row]


def _report(bars: Bars, moves: Moves, returns: Returns, verdicts: Verdicts, findings: Findings) -> None:
    for finding in (SPIKE, REBASED, CONFIRMED, UNSETTLED):
        rows = [row for row, verdict in verdicts.items() if verdict is finding]
        ratios = np.exp(moves.log_return[rows])
        findings.add(
            finding,
            ticker=bars.tickers[bars.code[rows]],
            date=bars.dates[bars.day[rows]],
            detail=[f"the price went to {ratio:.3g} times the last, {finding.detail}" for ratio in ratios],
            known_on=None if finding is UNSETTLED else bars.dates[returns.known_day[rows]],
        )
