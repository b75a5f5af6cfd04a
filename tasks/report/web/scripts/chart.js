// Every chart, drawn by uPlot. Its layers share the axis across, and are null where they have no value.
//   spec:  {label, height, across, layers, format, tickFormat, isSqueezed, levels, reach, divide, backdrop(plot)}
//   layer: {kind: line | band | dots | rings, look, ys, highs, name, legend}

const TICK_FONT = "11px system-ui, sans-serif";
const CHARACTER_WIDTH = 6.6;
const MIN_POINTS_TO_ZOOM = 30;
const PRINTED_WIDTH = 640;
// uPlot's number for a scale that is even near zero and logarithmic beyond, so that a runaway doesn't flatten the rest.
const ARCSINH = 4;
const charts = new Map();

function chart(given) {
  const spec = { height: 240, levels: [], reach: [], tickFormat: tickNumber, ...given };
  const frame = html("div", { class: "plot", tabindex: 0, role: "group", "aria-label": `Chart: ${spec.label}` });
  frame.style.minHeight = `${spec.height}px`;
  const state = { spec, plot: null };
  const observer = new ResizeObserver(() => {
    if (!frame.isConnected) {
      observer.disconnect();
      state.plot?.destroy();
      charts.delete(frame);
    } else if (frame.clientWidth && !matchMedia("print").matches) fitChart(frame, state, frame.clientWidth);
  });
  observer.observe(frame);
  charts.set(frame, state);
  const zoom = spec.across.xs.length >= MIN_POINTS_TO_ZOOM && zoomButtons(state);
  return html("figure", {}, frame, html("div", { class: "legend" }, legend(spec.layers), zoom));
}

function fitChart(frame, state, width) {
  if (state.plot) state.plot.setSize({ width, height: state.spec.height });
  else state.plot = drawChart(frame, state.spec, width);
}

// A canvas has its colours and its size baked in, so each is drawn again for another theme, and for paper.
function redrawCharts(widthOf = (frame) => frame.clientWidth) {
  for (const [frame, state] of charts) {
    state.plot?.destroy();
    state.plot = frame.isConnected && frame.clientWidth ? drawChart(frame, state.spec, widthOf(frame)) : null;
  }
}

function startCharts() {
  matchMedia("(prefers-color-scheme: dark)").onchange = () => isOnPaper() || redrawCharts();
  onPaper((isPrinting) => redrawCharts((frame) => Math.min(frame.clientWidth, isPrinting ? PRINTED_WIDTH : Infinity)));
}

// Dragging across a chart zooms too. These do it by touch and by keyboard, around the point last read.
function zoomButtons(state) {
  const { xs } = state.spec.across;
  const show = (min, max) => state.plot.setScale("x", { min, max });
  function zoomIn() {
    const { min, max } = state.plot.scales.x;
    const centre = Math.min(Math.max(xs[state.plot.position], min), max);
    if (max - min > 4 * (xs[1] - xs[0])) show((min + centre) / 2, (max + centre) / 2);
  }
  const button = (text, click) => html("button", { type: "button", class: "action", click }, text);
  return html("span", { class: "zoom" }, button("Zoom in", zoomIn), button("Show all", () => show(xs[0], xs.at(-1))));
}

function drawChart(frame, spec, width) {
  const { across, layers } = spec;
  fill(frame);
  const theme = (name) => getComputedStyle(frame).getPropertyValue(`--${name}`);
  const [series, columns, bands] = [[{}], [across.xs], []];
  // The first layer matters most, so it is painted last.
  for (const layer of layers.toReversed()) {
    const style = seriesStyle(frame, layer);
    for (const values of [layer.highs, layer.ys].filter(isPresent)) {
      series.push({ ...style });
      columns.push(across.xs.map((_, at) => values[at] ?? null));
    }
    if (layer.highs) bands.push({ series: [series.length - 2, series.length - 1], fill: style.wash });
  }
  const axis = { stroke: theme("muted"), font: TICK_FONT, ticks: { show: false }, gap: 4 };
  const options = {
    width,
    height: spec.height,
    padding: [10, 24, 0, 0],
    series,
    bands,
    legend: { show: false },
    cursor: { y: false, points: { show: false } },
    scales: { x: { time: false, range: (_, low, high) => roomy(low, high, 0) }, y: scaleUp(spec) },
    axes: [
      { ...axis, ...ticksAcross(across), size: 24, grid: { show: false } },
      { ...axis, ...ticksUp(spec), grid: { stroke: theme("rule"), width: 1 } },
    ],
    hooks: { drawAxes: [(plot) => [drawRules(plot, spec, theme), spec.backdrop?.(plot, theme)]] },
  };
  const plot = new uPlot(options, columns, frame);
  attachReadout(frame, plot, spec);
  return plot;
}

// The style sheet decides each look, for the legend and the canvas alike.
function seriesStyle(frame, layer) {
  const sample = frame.appendChild(key(layer));
  const { color, strokeWidth, strokeDasharray } = getComputedStyle(sample.firstChild);
  sample.remove();
  const isLine = layer.kind === "line" && layer.ys.filter(isPresent).length > 1;
  const line = {
    width: isLine ? parseFloat(strokeWidth) : 0,
    dash: (strokeDasharray.match(/[\d.]+/g) ?? []).map((length) => length * uPlot.pxRatio),
  };
  const marks = layer.kind === "rings" ? { size: 9, width: 2, fill: "transparent" } : { size: 5, width: 0, fill: color };
  const points = { show: !isLine && layer.kind !== "band", stroke: color, ...marks };
  return { ...line, points, stroke: color, spanGaps: true, wash: color.replace(")", ", 0.18)") };
}

function roomy(low, high, share) {
  const room = low === high ? Math.abs(low) / 50 || 0.001 : (high - low) * share;
  return [low - room, high + room];
}

function scaleUp({ levels, reach, isSqueezed }) {
  function range(_, low, high) {
    const values = [low, high, ...levels, ...reach].filter(isPresent);
    return values.length ? roomy(Math.min(...values), Math.max(...values), isSqueezed ? 0 : 0.05) : [0, 1];
  }
  return isSqueezed ? { range, distr: ARCSINH, asinh: 1 } : { range };
}

function ticksAcross({ ticks, format }) {
  if (!ticks) return { space: TICK_ROOM, values: (_, splits) => splits.map(format) };
  const inView = ({ scales, bbox }) => ticks(scales.x.min, scales.x.max, bbox.width / uPlot.pxRatio);
  return { splits: (plot) => inView(plot).map(([x]) => x), values: (plot) => inView(plot).map(([, text]) => text) };
}

function ticksUp({ tickFormat, isSqueezed }) {
  const powers = [1, 10, 100, 1e3, 1e4, 1e5, 1e6];
  const squeezed = (_, __, low, high) =>
    [...powers.map((power) => -power).reverse(), 0, ...powers].filter((tick) => tick >= low && tick <= high);
  return {
    space: 36,
    values: (_, splits) => splits.map(tickFormat),
    size: (_, texts) => 12 + CHARACTER_WIDTH * Math.max(...(texts ?? []).map((text) => text.length), 1),
    ...(isSqueezed && { splits: squeezed, filter: (_, splits) => splits }),
  };
}

function drawRules(plot, { levels, divide }, theme) {
  const [pen, { left, top, width, height }, ratio] = [plot.ctx, plot.bbox, uPlot.pxRatio];
  pen.save();
  pen.fillStyle = theme("faint");
  for (const level of levels) pen.fillRect(left, plot.valToPos(level, "y", true), width, ratio);
  const x = divide && plot.valToPos(divide.x, "x", true);
  if (x >= left && x <= left + width) {
    pen.fillRect(x, top, ratio, height);
    Object.assign(pen, { fillStyle: theme("muted"), font: plot.axes[0].font[0], textAlign: "left", textBaseline: "top" });
    pen.fillText(divide.after, x + 6 * ratio, top);
  }
  pen.restore();
}
