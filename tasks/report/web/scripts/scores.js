// The tables of scores. docs/evaluation.md defines each figure.

const SCORE_COLUMNS = [
  ["rank_ic", "Rank IC", fixed(3), "How well each day's ranking matched the returns that followed: 0 is chance, and 0.05 is useful"],
  ["rank_ic_t", "t", fixed(1), "The rank IC over its standard error. Luck often reaches 2, and seldom 3"],
  ["rank_ic_open", "From open", fixed(3), "Rank IC from the next open, when a trade is first possible"],
  ["r2_vs_zero", "R²", fixed(4), "The squared error saved against forecasting no change"],
  ["direction_accuracy", "Right way", percent(1), "How often the sign was right"],
  ["direction_base_rate", "Base rate", percent(1), "How often the better of always up and always down was right"],
  ["pinball_vs_ewma", "Pinball ÷ EWMA", fixed(3), "The error of the ranges, against ranges from recent volatility alone: under 1 is better"],
  ["coverage_80", "80% cover", percent(1), "The share of outcomes inside the 80% range"],
  ["long_short_net", "Decile spread", signedPercent(1), "The best tenth less the worst, a year, after costs: a diagnostic"],
  ["long_short_sharpe", "Sharpe", fixed(2), "The decile spread over its volatility"],
  ["break_even_bps", "Break-even bps", fixed(1), "The cost at which top minus bottom earns nothing"],
];
const LIQUIDITY_COLUMNS = [
  ["rank_ic_thin", "Thinnest third", fixed(3)],
  ["rank_ic_middle", "Middle third", fixed(3)],
  ["rank_ic_liquid", "Most traded third", fixed(3)],
];
const PERIOD_COLUMN = {
  title: "Period",
  cell: ({ period, sessions }) => [period, html("small", {}, ` ${counted(sessions, "session")}`)],
};
const ABLATION_METRICS = {
  rank_ic: "Rank IC",
  pinball: "Pinball loss",
  squared_error: "Squared error",
  long_short_net: "Deciles' net return a day",
};

const spoken = (name) => name.replaceAll("_", " ");

function scoreTable(label, first, rows, figures = SCORE_COLUMNS) {
  const columns = figures.filter(([name]) => rows.some((row) => isPresent(row[name]))).map(
    ([name, title, format, help]) => ({ title, help, cell: (row) => format(row[name]) }),
  );
  return table(label, [{ look: "text", ...first }, ...columns], rows);
}

function modelScores({ models }) {
  const cell = ({ model, role }) => [model, role === "baseline" && html("small", {}, " baseline")];
  const caption = "Only the ensemble is on trial. A baseline fills only the columns that it forecasts.";
  return card("Scores", caption, scoreTable("Scores", { title: "Model", cell }, models));
}

function periodScores({ periods }) {
  if (periods.length < 2) return null;
  const title = `The ensemble by ${periods[0].unit}`;
  return card(title, "Short spans are noisy.", scoreTable(title, PERIOD_COLUMN, periods));
}

function liquidityScores({ models: [ensemble] }) {
  const title = "Rank IC by liquidity";
  const caption = "The ensemble's, within each third of the tickers by traded value. Skill in thin stocks is hard to use.";
  return (
    LIQUIDITY_COLUMNS.some(([name]) => isPresent(ensemble[name])) &&
    card(title, caption, scoreTable(title, PERIOD_COLUMN, [ensemble], LIQUIDITY_COLUMNS))
  );
}

function ablationScores() {
  const rows = data.ablation.filter(({ horizon }) => horizon === chosen.horizon);
  const columns = [
    { title: "Part", look: "text", cell: (row) => row.group },
    { title: "Measure", look: "text", cell: (row) => ABLATION_METRICS[row.metric] },
    { title: "With", cell: (row) => brief(row.with_group) },
    { title: "Without", cell: (row) => brief(row.without_group) },
    { title: "t", cell: (row) => signed(1)(row.t) },
    { title: "Finding", look: "words", cell: (row) => row.finding },
  ];
  const [title, caption] = [
    "What each part adds",
    `The same backtest without it. A positive t means that it helps. ${data.text_coverage}`,
  ];
  return rows.length > 0 && card(title, caption, table(title, columns, rows));
}

function featureGroups() {
  const chip = ({ group, is_used, t_statistic }) => {
    const gain = isPresent(t_statistic) ? ` (t = ${fixed(1)(t_statistic)})` : "";
    return html("span", { class: is_used ? "chip fresh" : "chip" }, `${spoken(group)}${is_used ? "" : ": off"}${gain}`);
  };
  const caption = "The feature groups of the latest fit. One with a t-statistic had to earn its place out of sample.";
  return card("Inputs to the models", caption, html("div", { class: "title groups" }, data.groups.map(chip)));
}
