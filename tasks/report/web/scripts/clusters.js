// The standardised series, the clusters' mean lines and sizes, and the chosen ticker's distances.

const SERIES_A_FRAME = 250;
const OUTLIERS_LABELLED = 6;
const clusters = data.clusters;
const clusterName = (number) => `Cluster ${number}`;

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
  const keys = clusters.sizes.map((_, number) => ({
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
  const line = (ys, number) => ({
    kind: "line",
    look: seriesLook(number),
    name: clusterName(number),
    endLabel: String(number),
    ys,
  });
  return chartCard("Mean lines", "Each cluster's mean, numbered by how far it rose before the divide.", {
    height: 320,
    across: dayAxis(clusters.mean_days),
    layers: clusters.means.map(line),
    format: fixed(2),
    divide: trainTestDivide(clusters.mean_days),
  });
}

function clusterBars(values, describe) {
  const row = (value, number) => {
    const bar = html("i", { class: seriesLook(number) });
    bar.style.width = `${(100 * value) / Math.max(...values)}%`;
    return [html("span", {}, clusterName(number)), bar, html("span", {}, describe(value, number))];
  };
  return html("div", { class: "bars" }, values.map(row));
}

function distances() {
  const ticker = data.tickers.ticker[chosen.ticker];
  const index = clusters.ticker.indexOf(ticker);
  const [title, own] = [["Distances of ", html("bdi", {}, ticker)], clusters.distances[index]];
  if (!own) return titled(title, "None: it is an outlier, or the fit had too little of its history.");
  const describe = (value, number) => [
    number === clusters.cluster[index] && html("small", {}, "its cluster "),
    fixed(1)(value),
  ];
  return titled(
    title,
    "From the ticker chosen in the table to each mean line. Shorter is more alike.",
    clusterBars(own, describe),
  );
}

function startClusters() {
  const cards = byId("cluster-cards");
  if (!clusters) return fill(cards, emptyNote("No ticker has enough history to be standardised."));
  if (!clusters.sizes.length) {
    return fill(cards, seriesCard()).before(
      html("p", { class: "lede" }, html("b", {}, "No clusters: too few tickers have a full history.")),
    );
  }
  const sizes = card("Sizes", "The tickers in each cluster.", clusterBars(clusters.sizes, whole));
  const own = chosen.ticker >= 0 && html("div", { id: "distances", class: "card" });
  fill(cards, seriesCard(), meansCard(), sizes, own);
  if (own) watch(["ticker"], () => fill(own, distances()));
}
