// The data's age is worked out whenever the report is read, since the file may be opened long after it was written.

function showFreshness() {
  const chip = byId("freshness");
  const closed = data.closes.filter((close) => close <= Date.now()).length;
  const days = Math.floor((Date.now() - Date.parse(data.as_of)) / DAY_MS);
  const age =
    closed === data.closes.length
      ? `the data is ${counted(days, "day")} old`
      : `${counted(closed, "session")} ${closed === 1 ? "has" : "have"} closed since`;
  chip.className = `chip ${closed ? "alert" : "fresh"}`;
  chip.textContent = closed ? `Out of date: ${age}` : "Up to date: from the latest close";
}

function startFreshness() {
  if (data.kind === "backtest") return;
  showFreshness();
  setInterval(showFreshness, 60_000);
}
