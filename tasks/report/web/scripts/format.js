// How numbers and dates are written. Dates are the exchange's, so the reader's time zone never shifts them.

const DAY_MS = 86_400_000;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

function formatter(options) {
  const format = new Intl.NumberFormat("en-US", { signDisplay: "negative", ...options });
  return (value) => (isPresent(value) ? format.format(value).replace("-", "−") : "–");
}

const decimals = (count) => ({ minimumFractionDigits: count, maximumFractionDigits: count });
const fixed = (count) => formatter(decimals(count));
const signed = (count) => formatter({ ...decimals(count), signDisplay: "exceptZero" });
const percent = (count) => formatter({ ...decimals(count), style: "percent" });
const signedPercent = (count) => formatter({ ...decimals(count), style: "percent", signDisplay: "exceptZero" });
const whole = fixed(0);
const brief = formatter({ maximumSignificantDigits: 4 });
const briefPercent = formatter({ maximumSignificantDigits: 3, style: "percent" });
const tickNumber = formatter({ maximumSignificantDigits: 8 });
const asReturn = signedPercent(2);
const asChance = percent(0);

// All of a ticker's prices get the decimals that suit its close. Won and yen have none.
const PRICE_FORMATS = [whole, fixed(2), fixed(4), brief];
const priceFormat = (close) =>
  PRICE_FORMATS[[data.language === "en" ? 1000 : 200, 1, 0.01, -Infinity].findIndex((floor) => close >= floor)];

const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const dayAndMonth = (day) => `${Number(day.slice(8, 10))} ${MONTHS[day.slice(5, 7) - 1]}`;
const monthAndYear = (day) => `${MONTHS[day.slice(5, 7) - 1]} ${day.slice(0, 4)}`;
const direction = (value) => (value > 0 ? "rises" : value < 0 ? "falls" : null);
const seriesLook = (number) => `series-${number % 6}`;
