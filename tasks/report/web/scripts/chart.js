// One kind of chart, drawn at its real size. Its layers share the axis across, and are null where they have no value.
//   spec:  {label, height, across, layers, format, tickFormat, scale, levels, reach, divide, backdrop(frame)}
//   layer: {kind: line | band | dots | diamonds, look, ys, highs, name, legend, endLabel}

const MARGIN = { top: 8, right: 10, bottom: 22 };
const CHARACTER_WIDTH = 6.6;
const LABEL_HEIGHT = 12;
const LABEL_CHARACTERS = 9;

function chart(given) {
  const spec = { height: 240, scale: EVEN_SCALE, levels: [], reach: [], tickFormat: tickNumber, ...given };
  const plot = html("div", { class: "plot", tabindex: 0, role: "group", "aria-label": `Chart: ${spec.label}` });
  plot.style.height = `${spec.height}px`;
  const observer = new ResizeObserver(() => {
    if (!plot.isConnected) observer.disconnect();
    else if (plot.clientWidth) drawChart(plot, spec);
  });
  observer.observe(plot);
  return html("figure", {}, plot, legend(spec.layers));
}

function drawChart(plot, spec) {
  const frame = measure(spec, plot.clientWidth);
  const { cursor, box } = readout(plot, spec, frame);
  // The first layer matters most, so it is painted last.
  const layers = spec.layers.map((layer) => drawLayer(layer, spec.across.xs, frame)).reverse();
  const parts = [drawAxes(spec, frame), layers, drawEndLabels(spec, frame), cursor];
  fill(plot, spec.backdrop?.(frame), svg("svg", { "aria-hidden": "true" }, parts), box);
}

function measure({ layers, levels, reach, scale, tickFormat, across, height }, width) {
  const range = extent([...levels, ...reach, ...layers.flatMap(({ ys, highs }) => [...ys, ...(highs ?? [])])]);
  const ticks = scale.ticks(padded(range, 0.04), height / 40).map((value) => [value, tickFormat(value)]);
  const left = 10 + CHARACTER_WIDTH * Math.max(...ticks.map(([, text]) => text.length), 1);
  const longestLabel = Math.min(Math.max(...layers.map(({ endLabel }) => endLabel?.length ?? 0), 0), LABEL_CHARACTERS);
  const [top, right, bottom] = [MARGIN.top, width - MARGIN.right - 8 * longestLabel, height - MARGIN.bottom];
  const up = linear(padded(range.map(scale.warp), 0.05), bottom, top);
  const x = linear(extent(across.xs), left + 5, right);
  const y = (value) => up(scale.warp(value));
  return {
    width,
    height,
    left,
    right,
    top,
    bottom,
    x,
    y,
    ticks: ticks.filter(([at]) => y(at) >= top && y(at) <= bottom),
  };
}

function drawAxes({ across, levels, divide }, { width, left, right, top, bottom, x, y, ticks }) {
  const rule = (value, look) => svg("line", { class: look, x1: left, x2: right, y1: y(value), y2: y(value) });
  const text = (atX, atY, anchor, words) => svg("text", { x: atX, y: atY, "text-anchor": anchor }, words);
  const inside = (at, words) => Math.min(x(at), width - 3 - (words.length * CHARACTER_WIDTH) / 2);
  return [
    ticks.map(([value, words]) => [rule(value, "gridline"), text(left - 6, y(value) + 4, "end", words)]),
    levels.map((value) => rule(value, "level")),
    across.ticks(right - left).map(([at, words]) => text(inside(at, words), bottom + 16, "middle", words)),
    divide && [
      svg("line", { class: "divide", x1: x(divide.x), x2: x(divide.x), y1: top, y2: bottom }),
      text(x(divide.x) - 6, top + 4, "end", divide.before),
      text(x(divide.x) + 6, top + 4, "start", divide.after),
    ],
  ];
}

function drawLayer({ kind, look, ys, highs }, xs, { x, y }) {
  const points = (values) => values.flatMap((value, at) => (isPresent(value) ? [[x(xs[at]), y(value)]] : []));
  const path = (corners) => `M${corners.map((corner) => corner.map((part) => part.toFixed(1))).join("L")}`;
  const own = points(ys);
  if (!own.length) return null;
  if (kind === "band")
    return svg("path", { class: `band ${look}`, d: `${path([...own, ...points(highs).reverse()])}Z` });
  if (kind === "line" && own.length > 1) return svg("path", { class: `line ${look}`, d: path(own) });
  const marker = kind === "line" ? "dots" : kind;
  return svg("path", { class: `${marker} ${look}`, d: own.map((point) => MARKERS[marker](...point)).join("") });
}

// Labels at the lines' ends, pushed apart where they would overlap.
function drawEndLabels({ layers, across }, { x, y, top }) {
  const ends = layers
    .filter(({ endLabel, ys }) => endLabel && ys.some(isPresent))
    .map(({ endLabel, ys }) => ({ endLabel, at: ys.findLastIndex(isPresent), height: y(ys.findLast(isPresent)) + 4 }))
    .sort((one, other) => one.height - other.height);
  let last = top - LABEL_HEIGHT + 2;
  return ends.map(({ endLabel, at, height }) => {
    last = Math.max(height, last + LABEL_HEIGHT);
    return svg("text", { class: "end-label", x: x(across.xs[at]) + 4, y: last }, endLabel);
  });
}
