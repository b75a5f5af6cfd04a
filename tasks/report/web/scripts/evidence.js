// Models against baselines: the charts of the live record or of the backtests, and the training curves.

const SOURCES = { live: "Live record", backtest: "Backtest" };
const BASELINE_LOOKS = ["series-1 dashed", "series-2 dotted", "series-3 dash-dot", "series-5 dashed", "series-4 dotted"];
const BOOK_LOOKS = ["series-0 bold", "series-4 dotted", "series-1 dashed", "faint"];
const QUANTITIES = { expected_return: "Return", volatility: "Volatility", prob_up: "Chance of a rise" };

// A baseline keeps its look from chart to chart.
function modelLayers(lines, models) {
  const baselines = models.filter(({ role, model }) => role === "baseline" && model !== "zero").map(({ model }) => model);
  return lines.map(({ name, role, values }) => {
    const layer = { kind: "line", name, ys: values };
    if (role === "member") return { ...layer, look: "faint thin", legend: "its members" };
    if (role === "baseline") return { ...layer, look: BASELINE_LOOKS.at(baselines.indexOf(name) % BASELINE_LOOKS.length) };
    return { ...layer, look: name === "ensemble" ? "series-0 bold" : "series-0 dotted" };
  });
}

const styledLayers = (lines, looks) => lines.map(({ name, values }, at) => ({ kind: "line", name, ys: values, look: looks[at] }));
const chartCard = (label, caption, spec) => card(label, caption, chart({ label, levels: [0], ...spec }));

function skillCard({ rank_ic, error_saved, models }) {
  const over = ({ days, lines }) => ({ across: dayAxis(days), layers: modelLayers(lines, models) });
  if (rank_ic) {
    const caption = "Each day's rank correlation, added up. Skill climbs steadily, and luck wanders.";
    return chartCard("Cumulative rank IC", caption, { ...over(rank_ic), format: fixed(2) });
  }
  const caption = "With too few tickers to rank, the test is against forecasting no change. Each line ends at its R².";
  return error_saved && chartCard("Squared error saved", caption, { ...over(error_saved), format: asReturn, tickFormat: briefPercent });
}

function returnsCard({ returns }) {
  const caption = `The ensemble's ranking, compounded. Entered at the next open, paying ${data.cost_bps} bps a trade.`;
  return returns && chartCard("Returns after costs", caption, {
    across: dayAxis(returns.days),
    layers: styledLayers(returns.lines, BOOK_LOOKS),
    format: signedPercent(1),
    tickFormat: briefPercent,
  });
}

function calibrationCard({ calibration: { levels, lines }, models }) {
  const caption = "The share of outcomes below each quantile, less the share promised. Zero is perfect.";
  const across = numberAxis(levels, asChance, (level) => `The ${asChance(level)} quantile`);
  return lines.length > 0 && chartCard("Calibration", caption, {
    across: { ...across, ticks: () => levels.map((level) => [level, String(Math.round(level * 100))]) },
    layers: modelLayers(lines, models),
    // Gaps of a fraction of a point should look small.
    reach: [-0.03, 0.03],
    format: signedPercent(1),
    tickFormat: briefPercent,
  });
}

function coverageCard({ coverage }) {
  return coverage && chartCard("Coverage over time", "The share of outcomes inside the ensemble's ranges, over the last 20 sessions.", {
    across: dayAxis(coverage.days),
    layers: styledLayers(coverage.lines, ["series-0 bold", "series-1 dashed"]),
    levels: [0.8, 0.9],
    format: percent(1),
    tickFormat: briefPercent,
  });
}

function realisedCard({ bins }) {
  const title = "Predicted against realised";
  if (!bins) return card(title, "A night keeps only a backtest's daily scores. These charts are in the backtest's own report.");
  const picture = ([quantity, label]) => {
    const { predicted, realised } = bins[quantity];
    return block(label, "", chart({
      label: `${label}, predicted across and realised up`,
      height: 200,
      across: numberAxis(predicted, briefPercent, (value) => `Predicted ${briefPercent(value)}`),
      format: briefPercent,
      tickFormat: briefPercent,
      layers: [
        { kind: "dots", look: "series-0", name: "Realised", ys: realised },
        { kind: "line", look: "faint dashed", legend: "As predicted", ys: predicted },
      ],
    }));
  };
  const pictures = Object.entries(QUANTITIES).filter(([quantity]) => quantity in bins).map(picture);
  const caption = "The ensemble's forecasts in up to ten groups by size: predicted across, realised up.";
  return card(title, caption, html("div", { class: "multiples" }, pictures));
}

function evidenceLede({ models: [{ sessions, start, end }] }) {
  const standing =
    data.basis === chosen.source ? "The verdict rests on this."
    : data.basis === "none" ? "That is too few for a verdict."
    : `The verdict rests on the ${SOURCES[data.basis].toLowerCase()}, not on this.`;
  const span = `${counted(sessions, "session")} from ${start.slice(0, 10)} to ${end.slice(0, 10)}`;
  return html("p", { class: "lede" }, html("b", {}, SOURCES[chosen.source]), `, horizon ${chosen.horizon}: ${span}. ${standing}`);
}

function drawEvidence() {
  const scores = data.evidence[chosen.source]?.[chosen.horizon];
  if (!scores) {
    const note = "No forecast at this horizon has been scored yet. Scores appear here after a backtest, or as published forecasts come due.";
    return fill(byId("evidence"), emptyNote(note));
  }
  const charts = html("div", { class: "grid" }, [skillCard, returnsCard, calibrationCard, coverageCard].map((draw) => draw(scores)));
  fill(byId("evidence"), evidenceLede(scores), charts, modelScores(scores), realisedCard(scores), ablationScores(), periodScores(scores));
}

function trainingCard() {
  const picture = ({ model, step, training_loss, validation_loss }) =>
    block(model, "", chart({
      label: `${model}, loss by training step`,
      height: 160,
      across: numberAxis(step, whole, (value) => `Step ${whole(value)}`),
      format: fixed(4),
      layers: [
        { kind: "line", look: "series-0 bold", name: "Validation", ys: validation_loss },
        { kind: "line", look: "series-1 dashed", name: "Training", ys: training_loss },
      ],
    }));
  const caption = "Loss by step in the latest fit. Validation chooses when to stop, so it is no evidence of skill.";
  return data.curves.length > 0 && card("Training curves", caption, html("div", { class: "multiples" }, data.curves.map(picture)));
}

function startEvidence() {
  const sources = Object.keys(data.evidence).map((source) => [source, SOURCES[source]]);
  byId("sources").hidden = sources.length < 2;
  fill(byId("sources"), radios("source", sources, chosen.source, (source) => choose("source", source)));
  watch(["horizon", "source"], drawEvidence);
  fill(byId("training"), trainingCard(), featureGroups());
}
