// The clusters with their members and lines, the chosen ticker's distances, and the outlier screen.

const OUTLIERS_NAMED = 6;
const { clusters, screen } = data;
const clusterName = (number) => `Cluster ${number}`;
const membersOf = (number) => CHOICES.ticker.values.filter((index) => data.tickers.cluster[index] === number);

const METHODS = {
  returns: "Tickers that move together, by two years of their returns less the market's. The models see what each one's cluster has just done.",
  prices: "Tickers whose standardised prices took similar paths over the first part of the history.",
};

// Many faint lines behind a chart's own. Each is {values, look}.
const backdrop = (lines, opacity) => (plot, theme) => {
  const [pen, { left, top, width, height }] = [plot.ctx, plot.bbox];
  pen.save();
  pen.clip(new Path2D(`M${left},${top}h${width}v${height}h${-width}Z`));
  Object.assign(pen, { globalAlpha: opacity, lineWidth: 1 });
  const colours = Object.fromEntries([...new Set(lines.map(({ look }) => look))].map((look) => [look, theme(look)]));
  for (const { values, look } of lines) {
    pen.strokeStyle = colours[look];
    pen.beginPath();
    values.forEach((y, x) => isPresent(y) && pen.lineTo(plot.valToPos(x, "x", true), plot.valToPos(y, "y", true)));
    pen.stroke();
  }
  pen.restore();
};

function reachOf(lines) {
  const values = lines.flatMap(({ values }) => values.filter(isPresent));
  return values.length ? [Math.min, Math.max].map((pick) => values.reduce((one, other) => pick(one, other))) : [];
}

function listCard() {
  const industry = (row) => row.industry && `${row.industry} (${whole(100 * row.industry_share)}%)`;
  const open = (number) => (isNarrow.matches ? showCluster(number) : choose("cluster", number));
  const columns = [
    { title: "Cluster", look: "text", cell: ({ number }) => [clusterSwatch(number), link(() => open(number), clusterName(number))] },
    { title: "Tickers", cell: ({ number }) => whole(membersOf(number).length) },
    clusters.described.some(industry) && { title: "Main industry", look: "words", cell: industry },
    { title: "Most traded", look: "words", cell: (row) => html("bdi", { lang: data.language }, row.best_known) },
  ];
  const [title, caption] = ["All clusters", "Counting the tickers that have a forecast. Choose one for its members."];
  return html("div", { id: "cluster-list", class: "card" }, titled(title, caption, table(title, columns.filter(Boolean), clusters.described)));
}

function chosenCluster() {
  const [number, { days, lines, described }] = [chosen.cluster, clusters];
  const others = lines.map((values) => ({ values, look: "faint" }));
  const ys = lines[described.findIndex((row) => row.number === number)];
  const picture = chart({
    label: `${clusterName(number)} against the market`,
    levels: [0],
    across: dayAxis(days),
    ...inPercent(signedPercent(1)),
    layers: [
      { kind: "line", look: `${seriesLook(number)} bold`, name: clusterName(number), ys },
      { kind: "line", look: "faint thin", legend: "The others", ys: [] },
    ],
    reach: reachOf(others),
    backdrop: backdrop(others, 0.5),
  });
  const members = html("ul", { class: "members" }, membersOf(number).map((index) => html("li", {}, tickerLink(index))));
  const caption = "What its members gained on all the tickers' mean over the last year. They are listed by rank.";
  return titled(clusterName(number), caption, picture, members);
}

function distances() {
  const [index, nearest] = [chosen.ticker, clusters.distances[chosen.ticker]];
  const title = ["Distances of ", html("bdi", {}, data.tickers.ticker[index])];
  if (!nearest) return titled(title, "None: the fit had too little of its history, or found it an outlier.");
  const [numbers, values] = nearest;
  const row = (number, at) => {
    const bar = html("i", { class: seriesLook(number) });
    bar.style.width = `${(100 * values[at]) / Math.max(...values)}%`;
    const own = number === data.tickers.cluster[index] && html("small", {}, "its cluster ");
    return [link(() => showCluster(number), clusterName(number)), bar, html("span", {}, own, fixed(2)(values[at]))];
  };
  const caption = "From the chosen ticker to the nearest clusters' centres. Shorter is more alike.";
  return titled(title, caption, html("div", { class: "bars" }, numbers.map(row)));
}

function screenCard() {
  const { ticker, cluster, outliers, days, threshold } = screen;
  const series = ticker.map((_, index) => ({ values: unpack(screen.z, index), look: seriesLook(cluster[index] ?? 0) }));
  const others = series.filter((_, index) => !outliers.includes(index));
  const marked = outliers.map((index, order) => {
    const name = order < OUTLIERS_NAMED ? ticker[index] : "";
    return { kind: "line", look: `${name ? seriesLook(order + 5) : "ink"} bold dashed`, name, ys: series[index].values };
  });
  const later = data.tickers.ticker.filter(
    (name, at) => data.tickers.is_outlier[at] && !outliers.includes(ticker.indexOf(name)),
  );
  const found = `${outliers.length ? whole(outliers.length) : "None"} passed the threshold of ${tickNumber(threshold)}`;
  const since = later.length ? ` by the cutoff, and ${whole(later.length)} since` : "";
  const caption = `The prices of ${counted(ticker.length, "ticker")}, in deviations from their own early mean. ${found}${since}.`;
  return chartCard("Outlier screen", caption, {
    across: dayAxis(days),
    layers: marked.length ? marked : [{ kind: "line", look: "faint", ys: [0] }],
    format: fixed(1),
    isSqueezed: true,
    reach: reachOf(others),
    divide: { x: days.findLastIndex((day) => day <= screen.split_date), after: "later" },
    backdrop: backdrop(others, Math.min(3 / Math.sqrt(others.length), 0.6)),
  });
}

function startClusters() {
  const [cards, lede] = [byId("cluster-cards"), byId("cluster-method")];
  const outliers = screen ? screenCard() : emptyNote("No ticker has enough history to be screened for outliers.");
  if (!clusters) {
    fill(lede, html("b", {}, "No clusters: too few tickers have enough history."));
    return fill(cards, outliers);
  }
  fill(lede, METHODS[clusters.on]);
  const [cluster, own] = [html("div", { id: "cluster", class: "card" }), html("div", { id: "distances", class: "card" })];
  fill(cards, listCard(), cluster, isPresent(chosen.ticker) && own, outliers);
  watch(["cluster"], () => fill(cluster, chosenCluster()));
  if (isPresent(chosen.ticker)) watch(["ticker"], () => fill(own, distances()));
}
