// The paper account and the backtest's: worth over time, figures by year, and orders. docs/orders.md defines each.

const ACCOUNTS = { live: "The paper account", backtest: "The backtest's account" };
const ACCOUNT_COLUMNS = [
  ["total_return", "Return", signedPercent(1), "Compounded over the period, after costs"],
  ["benchmark_total_return", "Mean's", signedPercent(1), "The same for the tradable tickers' mean"],
  ["excess", "Excess a year", signedPercent(1), "The mean daily difference between the two, times 252"],
  ["excess_error", "Its error", percent(1), "The standard error of the excess: luck often moves it by up to twice this"],
  ["information_ratio", "Information ratio", fixed(2), "The excess over its volatility"],
  ["excess_at_double_costs", "At 2× costs", signedPercent(1), "The excess if the same trades had cost twice as much"],
  ["costs", "Costs a year", percent(1), "As a share of the account"],
  ["drawdown", "Worst loss", percent(1), "From a peak to a later trough"],
  ["turnover", "Traded a day", percent(1), "Bought plus sold, as a share of the account"],
];

function accountCard([source, { worth, periods }]) {
  if (!worth) return null;
  const title = ACCOUNTS[source];
  const [from, to] = worth.loss_days;
  const loss = from === to ? "" : ` Its worst loss was ${percent(1)(periods[0].drawdown)}, from ${from} to ${to}.`;
  const picture = chart({
    label: `${title}, compounded`,
    levels: [0],
    across: dayAxis(worth.days),
    ...inPercent(signedPercent(1)),
    layers: [
      { kind: "line", look: "series-1 bold", legend: "Its worst loss", ys: worth.worst_loss },
      { kind: "line", look: "series-0 bold", name: "Account", ys: worth.own },
      { kind: "line", look: "faint", name: "Tradable tickers' mean", ys: worth.benchmark },
    ],
  });
  const years = scoreTable(title, PERIOD_COLUMN, periods.length > 2 ? periods : periods.slice(0, 1), ACCOUNT_COLUMNS);
  return card(title, `Long only, traded at the next open, compounded after costs.${loss}`, picture, years);
}

function ordersCard([source, { orders, ordered_on }]) {
  const title = `${ACCOUNTS[source]}: orders`;
  const advice = "For your own holdings, run afterbell orders.";
  if (!orders.length) return source === "live" && card(title, `It has none for the next open. ${advice}`);
  const columns = [
    { title: "Ticker", look: "text", cell: (row) => html("bdi", {}, row.ticker) },
    { title: "Name", look: "words", cell: (row) => html("bdi", { lang: data.language }, row.name) },
    { title: "Side", look: "text", cell: (row) => row.side },
    { title: "Shares", cell: (row) => whole(row.shares) },
    { title: "Value", cell: (row) => whole(row.value) },
    { title: "Cost", cell: (row) => priceFormat(row.price)(row.cost) },
    { title: "Reason", look: "words", cell: (row) => row.reason },
  ].filter((column) => column.title !== "Name" || orders.some((row) => row.name));
  // The list scrolls, so it must say how long it is.
  const sales = orders.filter((row) => row.side === "sell").length;
  const counts = `${counted(sales, "sale")} and ${counted(orders.length - sales, "purchase")}`;
  const caption = `${counts} for the open after ${ordered_on[0]}, sized at that close. ${advice}`;
  const download = html("div", { class: "toolbar end" }, downloadButton("orders", () => orders));
  return card(title, caption, html("div", { class: "orders" }, table(title, columns, orders)), download);
}

function startAccount() {
  const accounts = Object.entries(data.accounts);
  // A night's stored backtest ended earlier, so its last orders are history.
  const current = accounts.filter(([source]) => source === "live" || data.kind === "backtest");
  byId("tomorrow").append(...current.map(ordersCard).filter(isPresent));
  const tested = accounts.toSorted(([one], [other]) => (other === data.basis) - (one === data.basis));
  if (byId("accounts")) fill(byId("accounts"), tested.map(accountCard));
}
