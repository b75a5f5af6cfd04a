// The chosen ticker: its prices and fan, its earlier forecasts, and its headlines.

// Sessions ahead are drawn wider than those behind, or a fan of a few would be a sliver.
const FAN_SHARE = 0.28;
const FAN_BANDS = [
  ["50% range", "q25", "q75"],
  ["80% range", "q10", "q90"],
  ["90% range", "q05", "q95"],
];
const NEUTRAL_SENTIMENT = 0.2;

function fanAxis() {
  const past = dayAxis(data.prices.days);
  const today = past.xs.at(-1);
  const stretch = (today * FAN_SHARE) / data.horizons.at(-1);
  const ahead = data.horizons.map((horizon) => today + horizon * stretch);
  return {
    xs: [...past.xs, ...ahead],
    ticks: (low, high, width) => [
      ...past.ticks(low, high, (width * (Math.min(today, high) - low)) / (high - low)).filter(([at]) => at < today - (high - low) / 25),
      ...(ahead.at(-1) <= high ? [[ahead.at(-1), dayAndMonth(data.targets[data.horizons.at(-1)])]] : []),
    ],
    title: (at) => (at <= today ? past.title(at) : `Forecast for ${data.targets[data.horizons[at - today - 1]]}`),
  };
}

function fanChart(index) {
  const past = unpack(data.prices.levels, index).map((level) => priceAt(index, level));
  const fan = (name) => [
    ...past.slice(1).fill(null),
    past.at(-1),
    ...data.horizons.map((horizon) => priceAt(index, data.forecasts[horizon][name][index])),
  ];
  const bands = FAN_BANDS.map(([name, low, high]) => ({
    kind: "band",
    look: "series-0",
    name,
    legend: "50, 80 and 90% ranges",
    ys: fan(low),
    highs: fan(high),
  }));
  return chart({
    label: `${data.tickers.ticker[index]}, recent prices and the forecast fan`,
    height: 230,
    across: fanAxis(),
    format: priceFormat(data.tickers.close[index]),
    divide: { x: past.length - 1, after: "forecast" },
    layers: [
      { kind: "line", look: "ink", name: "Adjusted close", ys: past },
      { kind: "line", look: "series-0 dashed", name: "Expected", ys: fan("expected_return") },
      ...bands,
    ],
  });
}

function horizonTable(index) {
  const format = priceFormat(data.tickers.close[index]);
  const figure = (name, horizon) => data.forecasts[horizon][name][index];
  const columns = [
    { title: "For", look: "text", cell: (horizon) => data.targets[horizon] },
    { title: "Price", cell: (horizon) => format(priceAt(index, figure("expected_return", horizon))) },
    { title: "Expected", cell: (horizon) => returnCell(figure("expected_return", horizon)) },
    { title: "80% range", look: "range", cell: (horizon) => priceRange(index, horizon) },
    { title: "P(rise)", cell: (horizon) => asChance(figure("prob_up", horizon)) },
  ];
  return table("Forecasts at each horizon", columns, data.horizons);
}

function earlierForecasts(index) {
  const [title, earlier] = ["Earlier forecasts against what happened", data.earlier[chosen.horizon]];
  const realised = earlier ? unpack(earlier.realised_return, index) : [];
  if (!realised.some(isPresent)) {
    const none =
      data.kind === "backtest" ? "No outcome is in." : "None yet: they appear after a backtest, or as forecasts come due.";
    return block(title, none);
  }
  const [low, high, expected] = ["q10", "q90", "expected_return"].map((name) => unpack(earlier[name], index));
  const where = (isInside) =>
    realised.map((value, at) => ((low[at] <= value && value <= high[at]) === isInside ? value : null));
  const [held, all] = [where(true), realised].map((values) => values.filter(isPresent).length);
  const days = dayAxis(earlier.days);
  const picture = chart({
    label: title,
    height: 150,
    across: { ...days, title: (at) => `Made after ${days.title(at)}` },
    format: asReturn,
    tickFormat: briefPercent,
    layers: [
      { kind: "dots", look: "ink", name: "Inside", ys: where(true) },
      { kind: "rings", look: "series-5", name: "Outside", ys: where(false) },
      { kind: "line", look: "series-0 dashed", name: "Expected", ys: expected },
      { kind: "band", look: "series-0", name: "80% range", ys: low, highs: high },
    ],
  });
  const origin = data.earlier.source === "live" ? "As published" : "Replayed in a backtest";
  const tally = `${held} of ${all} returns over ${counted(chosen.horizon, "session")} fell in their 80% range`;
  return block(title, `${origin}: ${tally}.`, picture);
}

function sentimentCell(sentiment) {
  if (!isPresent(sentiment)) return null;
  const tone = Math.abs(sentiment) < NEUTRAL_SENTIMENT ? 0 : Math.sign(sentiment);
  const attributes = { class: `sentiment ${direction(tone) ?? ""}`, title: "Sentiment, from −1 to +1" };
  return html("span", attributes, `${["▼", "●", "▲"][tone + 1]} ${signed(2)(sentiment)}`);
}

function headlineList(title, items) {
  const line = ([published, text, sentiment, isAfterClose]) =>
    html(
      "li",
      {},
      html("time", { datetime: published }, dayAndMonth(published), html("small", {}, published.slice(11))),
      html("span", {}, html("bdi", { lang: data.language }, text), isAfterClose && [" ", html("b", { class: "chip late" }, "after the close")]),
      sentimentCell(sentiment),
    );
  const list = items ? html("ul", {}, items.map(line)) : null;
  return html("div", { class: "headlines" }, titled(title, items ? "By the exchange's clock. The price has not yet answered news from after the close." : "None in the last four months.", list));
}

// The reasons are those of the shortest horizon's score.
function why(index) {
  const rank = (horizon) => `${whole(data.forecasts[horizon].rank[index])} of ${whole(data.tickers.ticker.length)}`;
  const [nearest, ahead] = [data.horizons[0], (horizon) => `${counted(horizon, "session")} ahead`];
  const other = chosen.horizon !== nearest && `It ranks ${rank(chosen.horizon)}, ${ahead(chosen.horizon)}. `;
  return html("p", { id: "why" }, other, `It ranks ${rank(nearest)}, ${ahead(nearest)}. `, data.reasons[index]);
}

function drawTicker() {
  const index = chosen.ticker;
  const { ticker, name, close, cluster, is_outlier } = data.tickers;
  const heading = html(
    "div",
    { class: "title" },
    html("h2", {}, html("bdi", {}, ticker[index]), " ", html("small", { lang: data.language }, name[index])),
    html("span", { class: "chip" }, `Close ${priceFormat(close[index])(close[index])}`),
    isPresent(cluster[index]) &&
      html("button", { type: "button", class: "chip", click: () => showCluster(cluster[index]) }, clusterSwatch(cluster[index]), `Cluster ${cluster[index]}`),
    is_outlier[index] && html("span", { class: "chip alert" }, "◆ Outlier: far from its own past"),
  );
  const news = data.headlines && [
    headlineList("Latest headlines", data.headlines[index]),
    data.headlines.market && headlineList("Market headlines", data.headlines.market),
  ];
  fill(byId("ticker"), heading, why(index), fanChart(index), horizonTable(index), earlierForecasts(index), news);
}

function startTicker() {
  if (!isPresent(chosen.ticker)) fill(byId("ticker"), emptyNote("No ticker could be forecast on this session."));
  else watch(["ticker", "horizon"], drawTicker);
}
