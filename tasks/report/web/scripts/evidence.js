// Models against baselines: the charts of the live record or of the backtests, and the training curves.

const SOURCES = { live: "Live record", backtest: "Backtest" };
// Dots are kept for the ensemble's second line, as far as they can be.
const BASELINE_LOOKS = [
  "series-1 dashed",
  "series-2 dash-dot",
  "series-3 dashed",
  "series-5 dotted",
  "series-4 dash-dot",
];
const NAMED_LOOKS = {
  ensemble: "series-0 bold",
  "ensemble, from the next open": "series-0 dotted",
  "ensemble, before costs": "series-0 dotted",
  "ensemble, long only": "ink thin",
  "average ticker": "faint",
  "80% range": "series-0 bold",
  "90% range": "series-1 dashed",
};
const QUANTITIES = { expected_return: "Return", volatility: "Volatility", prob_up: "Chance of a rise" };

// A baseline keeps its look from chart to chart.
function modelLayers(lines, models) {
  const baselines = models
    .filter(({ role, model }) => role === "baseline" && model !== "zero")
    .map(({ model }) => model);
  return lines.map(({ name, role, values }) => {
    const layer = { kind: "line", name, ys: values };
    if (name in NAMED_LOOKS) return { ...layer, look: NAMED_LOOKS[name] };
    if (role === "member") return { ...layer, look: "faint thin", legend: "its members" };
    return { ...layer, look: BASELINE_LOOKS.at(baselines.indexOf(name) % BASELINE_LOOKS.length) };
  });
}

const overTime = ({ days, lines }, models) => ({ across: dayAxis(days), layers: modelLayers(lines, models) });
const inPercent = (format) => ({ format, tickFormat: briefPercent });
const chartCard = (label, caption, spec) => card(label, caption, chart({ label, levels: [0], ...spec }));

function skillCard({ rank_ic, error_saved, models }) {
  if (rank_ic) {
    const caption = "Each day's rank correlation, added up. Skill climbs steadily, and luck wanders.";
    return chartCard("Cumulative rank IC", caption, { ...overTime(rank_ic, models), format: fixed(2) });
  }
  const caption = "With too few tickers to rank, the test is against forecasting no change. Each line ends at its R².";
  return (
    error_saved &&
    chartCard("Squared error saved", caption, { ...overTime(error_saved, models), ...inPercent(asReturn) })
  );
}

function returnsCard({ returns, models }) {
  const caption = `A diagnostic, and no account: top minus bottom from the next open, added up, at ${data.cost_bps} bps a trade.`;
  return (
    returns &&
    chartCard("Decile portfolios", caption, { ...overTime(returns, models), ...inPercent(signedPercent(1)) })
  );
}

function calibrationCard({ calibration: { levels, lines }, models }) {
  const caption = "The share of outcomes below each quantile, less the share promised. Zero is perfect.";
  const across = numberAxis(levels, asChance, (level) => `The ${asChance(level)} quantile`);
  return (
    lines.length > 0 &&
    chartCard("Calibration", caption, {
      across: { ...across, ticks: () => [0.05, 0.25, 0.5, 0.75, 0.95].map((level) => [level, asChance(level)]) },
      layers: modelLayers(lines, models),
      // Gaps of a fraction of a point should look small.
      reach: [-0.03, 0.03],
      ...inPercent(signedPercent(1)),
    })
  );
}

function coverageCard({ coverage, models }) {
  const caption = "The share of outcomes inside the ensemble's ranges, over the last 20 sessions.";
  return (
    coverage &&
    chartCard("Coverage over time", caption, {
      ...overTime(coverage, models),
      levels: [0.8, 0.9],
      ...inPercent(percent(1)),
    })
  );
}

function realisedCard({ bins }) {
  const title = "Predicted against realised";
  const picture = ([quantity, label]) => {
    const { predicted, realised } = bins[quantity];
    return block(
      label,
      "",
      chart({
        label: `${label}, predicted across and realised up`,
        height: 200,
        across: numberAxis(predicted, briefPercent, (value) => `Predicted ${briefPercent(value)}`),
        ...inPercent(briefPercent),
        layers: [
          { kind: "dots", look: "series-0", name: "Realised", ys: realised },
          { kind: "line", look: "faint dashed", legend: "As predicted", ys: predicted },
        ],
      }),
    );
  };
  const pictures = Object.entries(QUANTITIES)
    .filter(([quantity]) => quantity in bins)
    .map(picture);
  const whose = chosen.source === "backtest" && data.kind !== "backtest" ? "The latest backtest's" : "The ensemble's";
  const caption = `${whose} forecasts in up to ten groups by size: predicted across, realised up.`;
  return pictures.length > 0 && card(title, caption, html("div", { class: "multiples" }, pictures));
}

function evidenceLede({ models: [{ sessions, start, end }] }) {
  const standing =
    data.basis === chosen.source
      ? "The verdict rests on this."
      : data.basis === "none"
        ? "That is too few for a verdict."
        : `The verdict rests on the ${SOURCES[data.basis].toLowerCase()}, not on this.`;
  const span = `${counted(sessions, "session")} from ${start.slice(0, 10)} to ${end.slice(0, 10)}`;
  return html(
    "p",
    { class: "lede" },
    html("b", {}, SOURCES[chosen.source]),
    `, horizon ${chosen.horizon}: ${span}. ${standing}`,
  );
}

function drawEvidence() {
  const scores = data.evidence[chosen.source]?.[chosen.horizon];
  if (!scores) {
    const note =
      "No forecast at this horizon has been scored yet. Scores appear here after a backtest, or as published forecasts come due.";
    return fill(byId("scores"), emptyNote(note));
  }
  const pictures = html(
    "div",
    { class: "grid" },
    [skillCard, returnsCard, calibrationCard, coverageCard].map((draw) => draw(scores)),
  );
  fill(
    byId("scores"),
    evidenceLede(scores),
    pictures,
    modelScores(scores),
    liquidityScores(scores),
    realisedCard(scores),
    ablationScores(),
    periodScores(scores),
  );
}

function trainingCard() {
  const picture = ({ model, step, training_loss, validation_loss }) =>
    block(
      model,
      "",
      chart({
        label: `${model}, loss by training step`,
        height: 160,
        across: numberAxis(step, whole, (value) => `Step ${whole(value)}`),
        format: signed(4),
        levels: [0],
        layers: [
          { kind: "line", look: "series-0 bold", name: "Validation", ys: validation_loss },
          { kind: "line", look: "series-1 dashed", name: "Training", ys: training_loss },
        ],
      }),
    );
  const caption =
    "The change in loss by step, in the latest fit. Validation chooses when to stop, so it is no evidence of skill.";
  return (
    data.curves.length > 0 &&
    card("Training curves", caption, html("div", { class: "multiples" }, data.curves.map(picture)))
  );
}

function startEvidence() {
  const sources = Object.keys(data.evidence).map((source) => [source, SOURCES[source]]);
  byId("sources").hidden = sources.length < 2;
  fill(
    byId("sources"),
    radios("source", sources, chosen.source, (source) => choose("source", source)),
  );
  watch(["horizon", "source"], drawEvidence);
  fill(byId("training"), trainingCard(), featureGroups());
}
