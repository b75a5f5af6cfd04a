// The report's data, and what the reader has chosen.

const data = JSON.parse(byId("data").textContent);
const MISSING_STEP = -32768;

// One ticker's series, from its row of 16-bit integers.
function unpack({ scales, rows }, index) {
  const bytes = atob(rows[index]);
  const values = [];
  for (let at = 0; at < bytes.length; at += 2) {
    const step = ((bytes.charCodeAt(at + 1) << 24) >> 16) | bytes.charCodeAt(at);
    values.push(step === MISSING_STEP ? null : step * scales[index]);
  }
  return values;
}

const chosen = {
  horizon: data.horizons[0],
  // A position in data.tickers, or -1 if nothing was forecast.
  ticker: data.forecasts[data.horizons[0]].rank.indexOf(1),
  source: data.basis in data.evidence ? data.basis : Object.keys(data.evidence)[0],
};
const watchers = [];

// Draws now, and again whenever one of those choices changes.
function watch(names, draw) {
  watchers.push({ names, draw });
  draw();
}

function choose(name, value) {
  chosen[name] = value;
  for (const { names, draw } of watchers) if (names.includes(name)) draw();
}

const priceAt = (index, logReturn) => (isPresent(logReturn) ? data.tickers.close[index] * Math.exp(logReturn) : null);

function priceRange(index, horizon) {
  const { q10, q90 } = data.forecasts[horizon];
  const format = priceFormat(data.tickers.close[index]);
  return `${format(priceAt(index, q10[index]))} – ${format(priceAt(index, q90[index]))}`;
}

const returnCell = (value) => html("span", { class: direction(Math.round(value * 1e4)) }, asReturn(value));
const clusterSwatch = (cluster) => html("i", { class: `swatch ${seriesLook(cluster)}` });
