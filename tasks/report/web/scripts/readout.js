// A chart's legend, and the values under the pointer. The arrow keys move through them too.

function key({ kind, look }) {
  const shape = kind === "line" ? "M0,5H22" : kind === "band" ? "M0,0H22V10H0Z" : MARKERS[kind](11, 5);
  return svg("svg", { class: "key", "aria-hidden": "true" }, svg("path", { class: `${kind} ${look}`, d: shape }));
}

const MARKERS = {
  dots: (x, y) => `M${x - 2.6},${y}a2.6,2.6 0 1,0 5.2,0a2.6,2.6 0 1,0 -5.2,0`,
  diamonds: (x, y) => `M${x},${y - 4.5}l4.5,4.5l-4.5,4.5l-4.5,-4.5Z`,
};

// Layers that share a `legend` get one entry, and those whose `legend` is empty get none.
function legend(layers) {
  const entries = new Map(layers.map((layer) => [layer.legend ?? layer.name, layer]).filter(([label]) => label));
  return html(
    "div",
    { class: "legend" },
    [...entries].map(([label, layer]) => html("span", {}, key(layer), label)),
  );
}

function readoutRows({ layers, format }, at) {
  return layers
    .filter(({ name, ys }) => name && isPresent(ys[at]))
    .map((layer) => {
      const value = [layer.ys, layer.highs].filter(isPresent).map((values) => format(values[at]));
      return html("div", {}, html("span", {}, key(layer), layer.name), html("b", {}, value.join(" to ")));
    });
}

// Gives the cursor and the box, and makes `plot` drive them.
function readout(plot, spec, frame) {
  const { xs, title } = spec.across;
  const cursor = svg("line", { class: "cursor", y1: frame.top, y2: frame.bottom, visibility: "hidden" });
  const box = html("div", { class: "readout", role: "status" });
  let position = xs.length - 1;

  function show(at) {
    position = Math.min(Math.max(at, 0), xs.length - 1);
    const x = frame.x(xs[position]);
    build(cursor, { x1: x, x2: x, visibility: "visible" }, []);
    fill(box, html("b", {}, title(position)), readoutRows(spec, position));
    const left = x > frame.width / 2 ? x - box.offsetWidth - 10 : x + 10;
    box.style.left = `${Math.max(Math.min(left, frame.width - box.offsetWidth), 0)}px`;
  }

  plot.onpointermove = plot.onpointerdown = (event) => {
    const gaps = xs.map((x) => Math.abs(frame.x(x) - event.clientX + plot.getBoundingClientRect().left));
    show(gaps.indexOf(Math.min(...gaps)));
  };
  plot.onfocus = () => show(position);
  plot.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -xs.length, End: xs.length }[event.key];
    if (!step) return;
    event.preventDefault();
    show(position + step);
  };
  plot.onblur = plot.onpointerleave = (event) => {
    // A finger leaves as soon as it lifts, and its values should stay to be read.
    if (event.pointerType === "touch") return;
    cursor.setAttribute("visibility", "hidden");
    fill(box);
  };
  return { cursor, box };
}
