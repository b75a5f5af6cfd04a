// The top of the page first, so that it is there to read while the rest is drawn.

const horizonChoices = data.horizons.map((horizon) => [horizon, horizon]);
fill(
  byId("horizons"),
  html("span", {}, "Sessions ahead"),
  radios("horizon", horizonChoices, chosen.horizon, (horizon) => choose("horizon", horizon)),
);
startFreshness();
startForecasts();
startTicker();
startAccount();
startEvidence();
startCharts();
setTimeout(startClusters);
