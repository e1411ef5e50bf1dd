// Reads the chart's data, and has the small tools that its other scripts share.

const DAY_MS = 864e5;

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Strings among the children become text, so a user's names are never read as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// A sample of a colour, which is named by its CSS variable.
function swatch(colour, shape = "") {
  const sample = element("i", `swatch ${shape}`);
  sample.style.color = `var(--${colour})`;
  return sample;
}

// Returns each symbol's fills, in order of time.
function fillsBySymbol({symbols, reasons, effects}) {
  const lists = symbols.map(([symbol, columns]) => {
    const fills = Array.from(columns.time, (time, i) => ({
      symbol,
      time,
      size: columns.size[i],
      price: columns.price[i],
      reason: reasons[columns.reason[i]],
      effect: effects[columns.effect[i]],
      isOpen: columns.open.includes(i),
    }));
    return [symbol, fills];
  });
  return new Map(lists);
}

// The position of the last of some sorted times that is not after `time`, or -1.
function lastUpTo(times, time) {
  let low = 0;
  let high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

const NUMBER_FORMATS = Object.fromEntries(
  Object.entries({
    count: {},
    price: {maximumSignificantDigits: 7},
    size: {maximumSignificantDigits: 15},
    number: {maximumSignificantDigits: 5},
    money: {minimumFractionDigits: 2, maximumFractionDigits: 2},
    bps: {minimumFractionDigits: 2, maximumFractionDigits: 2},
    fraction: {style: "percent", minimumFractionDigits: 2, maximumFractionDigits: 2},
  }).map(([unit, options]) => [unit, new Intl.NumberFormat("en-US", options)]),
);

function showNumber(value, unit = "count") {
  // Adding zero turns a negative zero into a plain one.
  return Number.isFinite(value) ? NUMBER_FORMATS[unit].format(value + 0) : "n/a";
}

// Times are on the market's wall clock, and are handled as if that were UTC.
function showTime(time, isDaily) {
  const [date, clock] = new Date(time).toISOString().slice(0, -1).split("T");
  if (isDaily) return date;
  // One millisecond only marks the second pass of the hour that comes twice when the clocks go back.
  return `${date} ${clock.replace(/\.00[01]$/, "")}`;
}
