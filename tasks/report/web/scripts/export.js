// Taking the report away: a table as CSV, and the whole page on paper.

// As in afterbell's own files, what a spreadsheet would run as a formula gets a quote before it.
const FORMULA = /^'*(?:\s*[=+\-@＝＋－＠]|[\t\r])/;
// Without it, Excel reads Korean and Japanese in the system's own encoding.
const BYTE_ORDER_MARK = "\ufeff";

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${(FORMULA.test(value) ? "'" : "") + value.replaceAll('"', '""')}"`;
}

// `rows()` gives objects with the same keys.
function downloadButton(what, rows) {
  function download() {
    const listed = rows();
    const lines = [Object.keys(listed[0] ?? {}), ...listed.map(Object.values)].map((cells) => cells.map(csvCell).join());
    const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
    html("a", { href, download: `${data.name}-${what}-${data.as_of}.csv` }).click();
  }
  return html("button", { type: "button", class: "action", "aria-label": `Download the ${what} as CSV`, click: download }, "Download CSV");
}

// Calls `draw(true)` before the page is printed, and `draw(false)` after.
function onPaper(draw) {
  addEventListener("beforeprint", () => draw(true));
  addEventListener("afterprint", () => draw(false));
}

const isOnPaper = () => document.documentElement.classList.contains("paper");
onPaper((isPrinting) => document.documentElement.classList.toggle("paper", isPrinting));
