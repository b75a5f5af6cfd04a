// Scales and ticks. An axis across is {xs, ticks(width) -> [[x, text]], title(position)}.

const TICK_ROOM = 76;

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (isPresent(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  if (low > high) return [0, 1];
  const room = low === high ? Math.abs(low) / 50 || 0.001 : 0;
  return [low - room, high + room];
}

const padded = ([low, high], share) => [low - (high - low) * share, high + (high - low) * share];
const linear =
  ([low, high], from, to) =>
  (value) =>
    from + ((value - low) / (high - low)) * (to - from);

function roundTicks([low, high], count) {
  const rough = (high - low) / Math.max(count, 2);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((multiple) => multiple * unit * 1.25 >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function numberAxis(xs, format, title = format) {
  return {
    xs,
    ticks: (width) => roundTicks(extent(xs), width / TICK_ROOM).map((x) => [x, format(x)]),
    title: (at) => title(xs[at]),
  };
}

// Sessions are evenly spaced. Ticks fall where a year, a month or a day begins, whichever the span calls for.
function dayAxis(days) {
  const span = (Date.parse(days.at(-1)) - Date.parse(days[0])) / DAY_MS;
  const [prefix, format] =
    span > 1000 ? [4, (day) => day.slice(0, 4)] : span > 80 ? [7, monthAndYear] : [10, dayAndMonth];
  const begins = (day, at) => (at ? day.slice(0, prefix) !== days[at - 1].slice(0, prefix) : prefix === 10);
  const starts = days.flatMap((day, at) => (begins(day, at) ? [[at, format(day)]] : []));
  return {
    xs: days.map((_, at) => at),
    ticks: (width) => starts.filter((_, at) => at % Math.ceil((starts.length * TICK_ROOM) / width) === 0),
    title: (at) => days[at],
  };
}

// An axis up is {warp(value), ticks(extent, count)}.
const EVEN_SCALE = { warp: (value) => value, ticks: roundTicks };
// Even near zero and logarithmic beyond, so that one runaway doesn't flatten the rest.
const SQUEEZED_SCALE = {
  warp: (value) => Math.asinh(value / 2),
  ticks([low, high]) {
    const sizes = Math.max(-low, high) > 3000 ? [10, 100, 1e3, 1e4, 1e5, 1e6] : [1, 3, 10, 30, 100, 300, 1000];
    const shown = Math.max(-low, high) > 30 ? sizes.filter((size) => size > 1) : sizes;
    return [0, ...shown, ...shown.map((size) => -size)].filter((tick) => tick >= low && tick <= high);
  },
};
