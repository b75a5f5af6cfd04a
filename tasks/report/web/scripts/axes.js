// An axis across is {xs, title(position)} with `format(x)` for round numbers, or `ticks(low, high, width)` for its own.

const TICK_ROOM = 76;

const numberAxis = (xs, format, title = format) => ({ xs, format, title: (at) => title(xs[at]) });

// Sessions are evenly spaced. Ticks fall where a year, a month or a day begins, whichever the span in view calls for.
function dayAxis(days) {
  function ticks(low, high, width) {
    const [first, last] = [Math.max(Math.ceil(low), 0), Math.min(Math.floor(high), days.length - 1)];
    const span = (Date.parse(days[last]) - Date.parse(days[first])) / DAY_MS;
    const [prefix, format] =
      span > 1000 ? [4, (day) => day.slice(0, 4)] : span > 80 ? [7, monthAndYear] : [10, dayAndMonth];
    const begins = (day, at) => (at ? day.slice(0, prefix) !== days[at - 1].slice(0, prefix) : prefix === 10);
    const starts = days.flatMap((day, at) => (at >= first && at <= last && begins(day, at) ? [[at, format(day)]] : []));
    return starts.filter((_, at) => at % Math.ceil((starts.length * TICK_ROOM) / width) === 0);
  }
  return { xs: days.map((_, at) => at), ticks, title: (at) => days[at] };
}
