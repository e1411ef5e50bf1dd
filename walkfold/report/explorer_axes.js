// The ranges, ticks and labels of the axes. Bokeh's own tickers often give a narrow or short panel a single label.

const SECOND_MS = 1000;
const MINUTE_MS = 60 * SECOND_MS;
const HOUR_MS = 60 * MINUTE_MS;
// The steps between the ticks of the time axis, finest first, with the format and the room that their labels need.
const DATE_STEPS = [
  ...[1, 10, 100, 500].map((count) => ({length: count, format: "%T.%3N", pixels: 95})),
  ...[1, 2, 5, 15, 30].map((count) => ({length: count * SECOND_MS, format: "%T", pixels: 70})),
  ...[1, 2, 5, 15, 30].map((count) => ({length: count * MINUTE_MS, format: "%H:%M", pixels: 55})),
  ...[1, 2, 3, 6, 12].map((count) => ({length: count * HOUR_MS, format: "%d %b %H:%M", pixels: 90})),
  ...[1, 2, 4, 7, 14].map((count) => ({length: count * DAY_MS, format: "%d %b", pixels: 55})),
  ...[1, 2, 3, 6].map((months) => ({months, format: "%b %Y", pixels: 62})),
  ...[1, 2, 5, 10, 20, 50, 100, 200].map((years) => ({months: 12 * years, format: "%Y", pixels: 45})),
].map((step) => ({length: step.months * 30.44 * DAY_MS, ...step}));
// Counting steps from a Monday puts weekly ticks on Mondays.
const A_MONDAY = Date.UTC(1970, 0, 5);

// The finest round dates whose labels fit along an axis, and their format. `overhang` is the room to its right.
function dateTicks({start, end, width, overhang, isDaily}) {
  const pixelsIn = (length) => width * length / (end - start);
  const fits = ({length, pixels}) => pixelsIn(length) >= pixels && !(isDaily && length < DAY_MS);
  const step = DATE_STEPS.find(fits) ?? DATE_STEPS.at(-1);
  const isWhole = (tick) => pixelsIn(end - tick) + overhang >= step.pixels / 2;
  return {format: step.format, ticks: roundDates(step, start, end).filter(isWhole)};
}

function roundDates({length, months}, start, end) {
  if (!months) return multiples(length, start - A_MONDAY, end - A_MONDAY).map((time) => time + A_MONDAY);
  const monthOf = (time) => 12 * new Date(time).getUTCFullYear() + new Date(time).getUTCMonth();
  const firstDay = (month) => Date.UTC(Math.floor(month / 12), month % 12);
  return multiples(months, monthOf(start) + 1, monthOf(end)).map(firstDay);
}

function multiples(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({length: Math.floor(high / step) - first + 1}, (_, i) => (first + i) * step + 0);
}

// The range of a y axis, with a margin around the values. Without any, or with only one, it is still a range.
function axisRange({low, high, isLog, isImage}) {
  if (isImage) return [low, high];
  if (!(low <= high)) return isLog ? [1, 10] : [0, 1];
  if (isLog) {
    const factor = high > low ? (high / low) ** 0.07 : 1.05;
    return [low / factor, high * factor];
  }
  const margin = 0.07 * (high - low || Math.abs(high) || 1);
  return [low - margin, high + margin];
}

// How to label a y axis, and the most letters that a label can then have.
function axisLabels([low, high], unit, isLog) {
  const scale = unit === "fraction" ? 100 : 1;
  const largest = scale * Math.max(Math.abs(low), Math.abs(high));
  const finestStep = scale * Math.min((high - low) / 8, isLog ? low : Infinity);
  const decimals = Math.max(-Math.floor(Math.log10(finestStep)), 0);
  if (decimals > 6 || largest >= 1e12) {
    return {formatter: new Bokeh.Models.BasicTickFormatter(), letters: 11};
  }
  const suffix = unit === "fraction" ? "%" : "";
  const format = (decimals ? `0,0.[${"0".repeat(decimals)}]` : "0,0") + suffix;
  const letters = (low < 0) + showNumber(Math.ceil(largest)).length + (decimals && decimals + 1) + 1.5 * suffix.length;
  return {formatter: new Bokeh.Models.NumeralTickFormatter({format}), letters};
}

// About `count` round values within a range.
function valueTicks(low, high, count, isLog) {
  const roundSteps = (power) => [1, 2, 5].map((digit) => Number(`${digit}e${power}`));
  if (isLog && high / low > 10) {
    const ticks = [];
    const leastRatio = (high / low) ** (0.55 / count);
    for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) {
      for (const tick of roundSteps(power).slice(0, leastRatio > 2 ? 1 : 3)) {
        if (tick >= low && tick <= high && !(tick < ticks.at(-1) * leastRatio)) ticks.push(tick);
      }
    }
    return ticks;
  }
  const power = Math.floor(Math.log10((high - low) / count));
  const finestFirst = [...roundSteps(power), ...roundSteps(power + 1)].map((step) => multiples(step, low, high));
  const fitting = finestFirst.findIndex((ticks) => ticks.length <= count + 1);
  // One label alone gives no scale.
  return finestFirst[fitting].length > 1 ? finestFirst[fitting] : finestFirst[Math.max(fitting - 1, 0)];
}
