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

// The values that each choice may take, the first by default. The address holds the others, as text.
const ranks = data.forecasts[data.horizons[0]].rank;
const CHOICES = {
  horizon: { values: data.horizons },
  // A position in data.tickers. None if nothing was forecast.
  ticker: { values: [...ranks.keys()].sort((one, other) => ranks[one] - ranks[other]), text: (index) => data.tickers.ticker[index] },
  source: { values: Object.keys(data.evidence).sort((one, other) => (other === data.basis) - (one === data.basis)) },
  cluster: { values: data.clusters?.described.map(({ number }) => number) ?? [] },
  // A column's title, after a minus if it descends. These two may be any text.
  sort: { usual: "Rank" },
  search: { usual: "" },
};
const chosen = {};
const watchers = [];

for (const [name, { values, text = String, usual }] of Object.entries(CHOICES)) {
  const given = new URLSearchParams(location.search).get(name);
  chosen[name] = values ? (values.find((value) => text(value) === given) ?? values[0]) : (given ?? usual);
}

// Draws now, and again whenever one of those choices changes.
function watch(names, draw) {
  watchers.push({ names, draw });
  draw();
}

function choose(name, value) {
  chosen[name] = value;
  const [address, { text = String, usual }] = [new URL(location), CHOICES[name]];
  if (value === usual) address.searchParams.delete(name);
  else address.searchParams.set(name, text(value));
  history.replaceState(null, "", address);
  for (const { names, draw } of watchers) if (names.includes(name)) draw();
}

function showTicker(index) {
  choose("ticker", index);
  byId("ticker").scrollIntoView();
}

function showCluster(number) {
  choose("cluster", number);
  byId("cluster").scrollIntoView();
}

const tickerName = (index) => [
  html("bdi", {}, data.tickers.ticker[index]),
  data.tickers.name[index] ? [" ", html("bdi", { lang: data.language }, data.tickers.name[index])] : null,
];
const tickerLink = (index) => link(() => showTicker(index), tickerName(index));

const priceAt = (index, logReturn) => (isPresent(logReturn) ? data.tickers.close[index] * Math.exp(logReturn) : null);

function priceRange(index, horizon) {
  const { q10, q90 } = data.forecasts[horizon];
  const format = priceFormat(data.tickers.close[index]);
  return `${format(priceAt(index, q10[index]))} – ${format(priceAt(index, q90[index]))}`;
}

const returnCell = (value) => html("span", { class: direction(Math.round(value * 1e4)) }, asReturn(value));
const clusterSwatch = (cluster) => html("i", { class: `swatch ${seriesLook(cluster)}` });
