// A chart's legend, and the values under the pointer. A tap and the arrow keys read them too.

const KEY_SHAPES = {
  line: "M0,5H22",
  band: "M0,0H22V10H0Z",
  dots: "M8.5,5a2.5,2.5 0 1,0 5,0a2.5,2.5 0 1,0 -5,0",
  rings: "M7.5,5a3.5,3.5 0 1,0 7,0a3.5,3.5 0 1,0 -7,0",
};

const key = ({ kind, look }) =>
  svg("svg", { class: "key", "aria-hidden": "true" }, svg("path", { class: `${kind} ${look}`, d: KEY_SHAPES[kind] }));

// Layers that share a `legend` get one entry, and those whose `legend` is empty get none.
function legend(layers) {
  const entries = new Map(layers.map((layer) => [layer.legend ?? layer.name, layer]).filter(([label]) => label));
  return [...entries].map(([label, layer]) => html("span", {}, key(layer), html("bdi", {}, label)));
}

function readoutRows({ layers, format }, at) {
  return layers
    .filter(({ name, ys }) => name && isPresent(ys[at]))
    .map((layer) => {
      const value = [layer.ys, layer.highs].filter(isPresent).map((values) => format(values[at]));
      return html("div", {}, html("span", {}, key(layer), layer.name), html("b", {}, value.join(" to ")));
    });
}

// Keeps the point last read as `plot.position`.
function attachReadout(frame, plot, spec) {
  const box = frame.appendChild(html("div", { class: "readout", role: "status" }));
  plot.position = spec.across.xs.length - 1;

  function show(at) {
    const [first, last] = plot.series[0].idxs ?? [0, plot.position];
    plot.position = Math.min(Math.max(at, first), last);
    const left = plot.valToPos(spec.across.xs[plot.position], "x");
    fill(box, html("b", {}, spec.across.title(plot.position)), readoutRows(spec, plot.position));
    const x = plot.over.offsetLeft + left;
    const beside = x > plot.width / 2 ? x - box.offsetWidth - 10 : x + 10;
    box.style.left = `${Math.max(Math.min(beside, plot.width - box.offsetWidth), 0)}px`;
  }

  plot.over.onpointermove = plot.over.onpointerdown = (event) => show(plot.posToIdx(event.offsetX));
  frame.onfocus = () => show(plot.position);
  frame.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    show(plot.position + step);
    plot.setCursor({ left: plot.valToPos(spec.across.xs[plot.position], "x"), top: 0 });
  };
  // A finger leaves as soon as it lifts, and its values should stay to be read.
  frame.onblur = frame.onpointerleave = (event) => event.pointerType === "touch" || fill(box);
}
