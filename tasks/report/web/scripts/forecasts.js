// The table of forecasts: searched, sorted and shown a page at a time.

const isNarrow = matchMedia("screen and (max-width: 1180px)");
const pageSize = () => (isOnPaper() ? Math.max(listing.rows.length, 1) : isNarrow.matches ? 10 : 20);
const MAX_UNLISTED = 5;
// NFKC lets full-width and half-width letters find each other.
const searchable = (text) => text.normalize("NFKC").toLowerCase();
const searchTexts = data.tickers.ticker.map((ticker, index) => searchable(`${ticker} ${data.tickers.name[index]}`));
const listing = { page: 0, rows: [] };
const sorting = () => ({ column: chosen.sort.replace(/^-/, ""), isAscending: !chosen.sort.startsWith("-") });

function forecastColumns() {
  const { close, cluster, ticker } = data.tickers;
  const { rank, expected_return, prob_up, score, q10, q90, is_ranked } = data.forecasts[chosen.horizon];
  const plain = (values, format) => ({ value: (index) => values[index], cell: (index) => format(values[index]) });
  const clusterCell = (number) => (isPresent(number) ? [clusterSwatch(number), String(number)] : "–");
  return [
    { title: "Rank", look: "rank", help: "1 is the best score", ascends: true, ...plain(rank, whole) },
    { title: "Ticker", look: "text", ascends: true, value: (index) => ticker[index], cell: tickerButton },
    { title: "Close", look: "wide-only", ...plain(close, (value) => priceFormat(value)(value)) },
    { title: "Expected", help: "The expected log return of the adjusted close", ...plain(expected_return, returnCell) },
    {
      title: "80% range",
      look: "wide-only range",
      help: "The price should end outside it one time in five. It sorts by width, as a share of the price",
      value: (index) => q90[index] - q10[index],
      cell: (index) => priceRange(index, chosen.horizon),
    },
    { title: "P(rise)", help: "The chance that the price rises", ...plain(prob_up, asChance) },
    is_ranked && { title: "Score", help: "A higher one is expected to beat the others. 0 is average", ...plain(score, signed(2)) },
    cluster.some(isPresent) && { title: "Cluster", look: "wide-only", ascends: true, ...plain(cluster, clusterCell) },
  ].filter(Boolean);
}

function tickerButton(index) {
  const { ticker, name, is_outlier } = data.tickers;
  return html(
    "button",
    { type: "button", "data-index": index, "aria-controls": "ticker" },
    html("b", {}, html("bdi", {}, ticker[index]), is_outlier[index] && outlierMark()),
    name[index] ? html("small", { lang: data.language }, name[index]) : null,
  );
}

const outlierMark = () =>
  html("span", { class: "outlier-mark", role: "img", "aria-label": "outlier", title: "Outlier" }, " ◆");
const query = () => searchable(chosen.search).trim();

function arrangeRows() {
  const { value } = forecastColumns().find(({ title }) => title === sorting().column) ?? forecastColumns()[0];
  const [sign, wanted] = [sorting().isAscending ? 1 : -1, query()];
  const found = searchTexts.flatMap((text, index) => (text.includes(wanted) ? [index] : []));
  const isExact = (index) => searchable(data.tickers.ticker[index]) === wanted;
  const keyed = found.map((index) => ({ index, key: value(index), first: wanted !== "" && isExact(index) }));
  // The very ticker that was typed comes first, and missing values last.
  keyed.sort(
    (one, other) =>
      other.first - one.first ||
      isPresent(other.key) - isPresent(one.key) ||
      sign * ((one.key > other.key) - (one.key < other.key)),
  );
  Object.assign(listing, { rows: keyed.map(({ index }) => index), page: 0 });
  drawRows();
}

function drawHeads() {
  const heads = forecastColumns().map(({ title, look, ascends }) => {
    const sort = () => {
      const isAscending = sorting().column === title ? !sorting().isAscending : ascends;
      choose("sort", isAscending ? title : `-${title}`);
    };
    return html("th", { scope: "col", class: look }, html("button", { type: "button", click: sort }, title));
  });
  fill(byId("table").tHead, html("tr", {}, heads));
  fill(byId("table-terms"), terms(forecastColumns()));
}

function markSort() {
  const { column, isAscending } = sorting();
  for (const head of byId("table").tHead.rows[0].cells) {
    head.ariaSort = head.textContent !== column ? null : isAscending ? "ascending" : "descending";
  }
}

function drawRows() {
  const [columns, start, total] = [forecastColumns(), listing.page * pageSize(), listing.rows.length];
  const shown = listing.rows.slice(start, start + pageSize());
  const row = (index) =>
    html(
      "tr",
      { click: () => openTicker(index) },
      columns.map(({ cell, look }) => html("td", { class: look }, cell(index))),
    );
  fill(byId("table").tBodies[0], shown.map(row));
  markChosen();
  byId("shown").textContent =
    total > pageSize()
      ? `${whole(start + 1)} to ${whole(start + shown.length)} of ${whole(total)}`
      : counted(total, "ticker");
  byId("pages").hidden = total <= pageSize();
  byId("previous").ariaDisabled = start === 0;
  byId("next").ariaDisabled = start + shown.length === total;
  fill(byId("unlisted"), query() ? whyUnlisted().map(emptyNote) : null);
}

const absence = ({ ticker, name, reason }) => `${ticker}${name ? ` (${name})` : ""} has no forecast: ${reason}.`;

function whyUnlisted() {
  const absent = data.absent.filter(({ ticker, name }) => searchable(`${ticker} ${name}`).includes(query()));
  const isUnknown = !absent.length && !listing.rows.length;
  return isUnknown ? ["No ticker or name in this run's prices or listing has that."] : absent.slice(0, MAX_UNLISTED).map(absence);
}

// The rows as they are searched and sorted, on every page.
function exportedRows() {
  const [{ ticker, name, close, cluster }, { is_ranked, ...figures }] = [data.tickers, data.forecasts[chosen.horizon]];
  const dates = { as_of: data.as_of, target_date: data.targets[chosen.horizon], horizon: chosen.horizon };
  return listing.rows.map((index) => ({
    ...dates,
    ticker: ticker[index],
    name: name[index],
    close: close[index],
    ...Object.fromEntries(Object.entries(figures).map(([column, values]) => [column, values[index]])),
    low_close: priceAt(index, figures.q10[index]),
    high_close: priceAt(index, figures.q90[index]),
    cluster: cluster[index],
  }));
}

function watchlistCard() {
  const { found, absent } = data.watchlist;
  const [rank, , ...figures] = forecastColumns().map((column) => ({ ...column, look: column.look?.replace("wide-only", "") }));
  const columns = [{ title: "Ticker", look: "words", cell: tickerLink }, rank, ...figures];
  const caption = `Ranked among ${counted(searchTexts.length, "ticker")}, ${counted(chosen.horizon, "session")} ahead.`;
  const rows = found.toSorted((one, other) => rank.value(one) - rank.value(other));
  return titled("Watchlist", caption, rows.length > 0 && table("Watchlist", columns, rows), absent.map(absence).map(emptyNote));
}

// Tab stops at one row only, and the arrow keys go on from there.
function markChosen() {
  const buttons = [...byId("table").tBodies[0].querySelectorAll("button")];
  const current = buttons.find((button) => Number(button.dataset.index) === chosen.ticker);
  for (const button of buttons) {
    button.ariaCurrent = button === current;
    button.tabIndex = button === (current ?? buttons[0]) ? 0 : -1;
  }
}

function openTicker(index) {
  if (isNarrow.matches) showTicker(index);
  else choose("ticker", index);
}

function turnPage(step) {
  listing.page = Math.max(Math.min(listing.page + step, Math.ceil(listing.rows.length / pageSize()) - 1), 0);
  drawRows();
}

function stepThroughRows(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const position = listing.rows.indexOf(Number(event.target.dataset.index)) + step;
  if (!(position in listing.rows)) return;
  event.preventDefault();
  turnPage(Math.floor(position / pageSize()) - listing.page);
  choose("ticker", listing.rows[position]);
  byId("table").querySelector('[aria-current="true"]').focus();
}

function startForecasts() {
  byId("search").hidden = searchTexts.length + data.absent.length < 2;
  byId("pager").hidden = byId("search").hidden;
  byId("search").value = chosen.search;
  byId("search").oninput = (event) => choose("search", event.target.value);
  fill(byId("export"), downloadButton("forecasts", exportedRows));
  byId("search").onkeydown = (event) => {
    if (event.key === "Enter" && listing.rows.length) openTicker(listing.rows[0]);
  };
  byId("previous").onclick = () => turnPage(-1);
  byId("next").onclick = () => turnPage(1);
  byId("table").tBodies[0].onkeydown = stepThroughRows;
  isNarrow.onchange = arrangeRows;
  onPaper(arrangeRows);
  watch(["horizon"], () => {
    byId("target").textContent = `for ${data.targets[chosen.horizon]}, ${counted(chosen.horizon, "session")} ahead`;
    const expected = data.forecasts[chosen.horizon].expected_return;
    byId("shrunk").hidden = !expected.length || expected.some(Boolean);
    drawHeads();
    if (data.kind !== "backtest") byId("heading").textContent = `Forecast for ${data.long_targets[chosen.horizon]}`;
    if (byId("watchlist")) fill(byId("watchlist"), watchlistCard());
  });
  watch(["horizon", "sort", "search"], () => [markSort(), arrangeRows()]);
  watch(["ticker"], markChosen);
}
