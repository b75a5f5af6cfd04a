// The standardised series, the clusters' mean lines and members, and the chosen ticker's distances.

const SERIES_A_FRAME = 250;
const OUTLIERS_LABELLED = 6;
const clusters = data.clusters;
const areAllDrawn = () => clusters.drawn.length >= clusters.described.length;
const clusterName = (number) => `Cluster ${number}`;

const METHODS = {
  returns: {
    lede: "Tickers that move together, by their last two years of returns less the market's. The models see what each one's cluster has just done.",
    lines: "Each cluster's log return above the market's, added up over the time that it was found on.",
    distances: "From the ticker chosen in the table to the nearest clusters' centres. Shorter is more alike.",
    absent: "None: the fit had too little of its history.",
  },
  prices: {
    lede: "Each adjusted price is standardised on the first part of its history, and the clusters are found there. Right of the divide is data that they never saw.",
    lines: "Each cluster's mean, numbered by how far it rose before the divide.",
    distances: "From the ticker chosen in the table to the nearest mean lines. Shorter is more alike.",
    absent: "None: it is an outlier, or the fit had too little of its history.",
  },
};

function trainTestDivide(days) {
  return { x: days.findLastIndex((day) => day <= clusters.split_date), before: "train", after: "test" };
}

// Thousands of lines are too many for SVG. They go on a canvas, a few at a time, so the page never stalls.
function seriesCanvas(series, { width, height, x, y }) {
  const canvas = html("canvas", { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  const theme = getComputedStyle(document.documentElement);
  const colour = (cluster) => theme.getPropertyValue(`--${seriesLook(cluster ?? 0)}`);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.lineWidth = series.length > SERIES_A_FRAME ? 1 / devicePixelRatio : 1;
  pen.globalAlpha = Math.min(3.5 / Math.sqrt(series.length) / pen.lineWidth, 0.9);
  const paint = (start) => {
    if (!canvas.isConnected) return;
    for (const { values, cluster } of series.slice(start, start + SERIES_A_FRAME)) {
      pen.strokeStyle = colour(cluster);
      pen.beginPath();
      values.forEach((value, at) => isPresent(value) && pen.lineTo(x(at), y(value)));
      pen.stroke();
    }
    if (start + SERIES_A_FRAME < series.length) requestAnimationFrame(() => paint(start + SERIES_A_FRAME));
  };
  requestAnimationFrame(() => paint(0));
  return canvas;
}

function seriesCard() {
  const { ticker, cluster, outliers, days, threshold } = clusters;
  const series = ticker.map((_, index) => ({ values: unpack(clusters.z, index), cluster: cluster[index] }));
  const others = series.filter((_, index) => !outliers.includes(index));
  const marked = outliers.map((index, order) => {
    const name = order < OUTLIERS_LABELLED ? ticker[index] : null;
    return { kind: "line", look: "ink dashed", legend: "Outlier", name, endLabel: name, ys: series[index].values };
  });
  const keys = (areAllDrawn() ? clusters.drawn : []).map((number) => ({
    kind: "line",
    look: seriesLook(number),
    legend: clusterName(number),
    ys: [],
  }));
  const later = data.tickers.ticker.filter(
    (name, at) => data.tickers.is_outlier[at] && !outliers.includes(ticker.indexOf(name)),
  );
  const found = `${outliers.length ? whole(outliers.length) : "None"} passed the outlier threshold of ${tickNumber(threshold)}`;
  const since = later.length ? ` by the cutoff, and ${whole(later.length)} since` : "";
  const caption = `${counted(ticker.length, "ticker")}, on a squeezed scale. ${found}${since}.`;
  return chartCard("All standardised series", caption, {
    height: 320,
    across: dayAxis(days),
    layers: [...keys, ...marked],
    format: fixed(1),
    scale: SQUEEZED_SCALE,
    reach: others.flatMap(({ values }) => extent(values)),
    divide: trainTestDivide(days),
    backdrop: (frame) => seriesCanvas(others, frame),
  });
}

function meansCard() {
  const line = (number, at) => ({
    kind: "line",
    look: seriesLook(areAllDrawn() ? number : at),
    name: clusterName(number),
    endLabel: String(number),
    ys: clusters.means[at],
  });
  const some = areAllDrawn() ? "" : ` These are the ${clusters.drawn.length} that end furthest from zero.`;
  return chartCard("Mean lines", METHODS[clusters.on].lines + some, {
    height: 320,
    across: dayAxis(clusters.mean_days),
    layers: clusters.drawn.map(line),
    format: fixed(2),
    divide: clusters.on === "prices" ? trainTestDivide(clusters.mean_days) : undefined,
  });
}

function membersCard() {
  const industry = (row) => row.industry && `${row.industry} (${whole(100 * row.industry_share)}%)`;
  const columns = [
    { title: "Cluster", cell: ({ number }) => [clusterSwatch(number), String(number)] },
    { title: "Tickers", cell: ({ size }) => whole(size) },
    clusters.described.some(industry) && { title: "Main industry", look: "text", cell: industry },
    { title: "Most traded", look: "text", cell: (row) => html("bdi", {}, row.best_known) },
  ];
  return card("Members", "", table("The clusters' members", columns.filter(Boolean), clusters.described));
}

function distances() {
  const ticker = data.tickers.ticker[chosen.ticker];
  const index = clusters.ticker.indexOf(ticker);
  const [title, nearest] = [["Distances of ", html("bdi", {}, ticker)], clusters.distances[index]];
  if (!nearest) return titled(title, METHODS[clusters.on].absent);
  const [numbers, values] = nearest;
  const row = (number, at) => {
    const bar = html("i", { class: seriesLook(number) });
    bar.style.width = `${(100 * values[at]) / Math.max(...values)}%`;
    const own = number === clusters.cluster[index] && html("small", {}, "its cluster ");
    return [html("span", {}, clusterName(number)), bar, html("span", {}, own, fixed(2)(values[at]))];
  };
  return titled(title, METHODS[clusters.on].distances, html("div", { class: "bars" }, numbers.map(row)));
}

function startClusters() {
  const [cards, lede] = [byId("cluster-cards"), byId("cluster-method")];
  if (!clusters) return fill(cards, emptyNote("No ticker has enough history to be standardised."));
  if (!clusters.on) {
    fill(lede, html("b", {}, "No clusters: too few tickers have enough history."));
    return fill(cards, seriesCard());
  }
  fill(lede, METHODS[clusters.on].lede);
  const own = chosen.ticker >= 0 && html("div", { id: "distances", class: "card" });
  fill(cards, meansCard(), seriesCard(), membersCard(), own);
  if (own) watch(["ticker"], () => fill(own, distances()));
}
