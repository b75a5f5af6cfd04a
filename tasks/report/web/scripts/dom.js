// Building elements. A string only ever becomes a text node, so tickers and headlines can't become markup.

const byId = (id) => document.getElementById(id);
const isPresent = (value) => value !== null && value !== undefined && value !== false;

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return node;
}

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (isPresent(value)) node.setAttribute(name, value);
  }
  return fill(node, children);
}

const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const emptyNote = (text) => html("p", { class: "empty" }, text);
const titled = (title, caption, ...content) => [
  html("h3", {}, title),
  caption ? html("p", { class: "caption" }, caption) : null,
  content,
];
const block = (...parts) => html("div", {}, titled(...parts));
const card = (...parts) => html("div", { class: "card" }, titled(...parts));

// A column is {title, cell(row), look, help}. The first one names the row.
function table(label, columns, rows) {
  const heads = columns.map(({ title, look }) => html("th", { scope: "col", class: look }, title));
  const cell = (row, { title, cell, look }, at) =>
    html(at ? "td" : "th", { scope: !at && "row", class: look, "data-title": title }, cell(row));
  const body = rows.map((row) => html("tr", { class: row.role }, columns.map((column, at) => cell(row, column, at))));
  const whole = html("table", { class: "scores" }, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, body));
  return [html("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, whole), terms(columns)];
}

function terms(columns) {
  const entries = columns.flatMap(({ title, help }) => (help ? [html("dt", {}, title), html("dd", {}, `${help}.`)] : []));
  return entries.length > 0 && html("details", { class: "terms" }, html("summary", {}, "What the columns mean"), html("dl", {}, entries));
}

const link = (click, ...children) => html("button", { type: "button", class: "link", click }, children);

// Each choice is [value, label].
function radios(name, choices, chosen, choose) {
  return choices.map(([value, label]) => {
    // Or after Back, the browser would restore the switch apart from what it switches.
    const attributes = { type: "radio", name, autocomplete: "off", checked: value === chosen && "" };
    const input = html("input", { ...attributes, change: () => choose(value) });
    return html("label", {}, input, String(label));
  });
}
