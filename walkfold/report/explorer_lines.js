// The content of a panel of lines: what is in view of them, and of their levels and marks.

const MOST_MARKS_A_PIXEL = 4;
const LOG_UNITS = ["price", "money"];
const EXIT_EFFECTS = ["reduces", "closes"];

// `Holdings` is the other kind of content, and has the same methods.
class Lines {
  constructor(panel, times, fillsOf) {
    Object.assign(this, panel);
    this.times = times;
    this.marks = panel.marks ? this.placeMarks(panel.marks, fillsOf(panel.marks.symbol)) : [];
  }

  // A spread has no price of its own, so its entries and exits go on its line.
  placeMarks({on_line: isOnLine}, fills) {
    if (!isOnLine) return fills.map((fill) => ({fill, y: fill.price}));
    const entriesAndExits = fills.filter((fill) => !["adds", "reduces"].includes(fill.effect));
    return entriesAndExits.map((fill) => ({fill, y: this.lines[0].values[lastUpTo(this.times, fill.time)]}));
  }

  key() {
    const lines = this.lines.length > 1 ? this.lines : [];
    const isNewGroup = ({group}, i) => group && group !== this.title && group !== lines[i - 1]?.group;
    return [
      ...lines.map((line, i) => [isNewGroup(line, i) ? `${line.group}: ` : "", swatch(line.colour), line.label]),
      ...this.levels.filter((levels) => levels.label).map((levels) => [swatch(levels.colour, "dashed"), levels.label]),
    ];
  }

  // Returns the shapes for each of the plot's sources, and the lowest and highest value among them.
  shapes({start, end, width, colour, wantsLog}) {
    // The point on either side is included, so that lines run to the edges.
    const from = Math.max(lastUpTo(this.times, start), 0);
    const to = lastUpTo(this.times, end) + 2;
    const times = this.times.slice(from, to);
    const isLog = wantsLog && LOG_UNITS.includes(this.unit);
    const drawable = (value) => (isLog && value <= 0 ? NaN : value);
    const shapes = {lines: [], areas: [], dots: [], levels: [], isLog, low: Infinity, high: -Infinity};
    shapes.notices = isLog ? ["Log scale"] : [];
    const include = (value) => {
      if (value < shapes.low) shapes.low = value;
      if (value > shapes.high) shapes.high = value;
    };

    // The first line matters most, so it is drawn last, on top.
    for (const line of [...this.lines].reverse()) {
      const values = line.values.slice(from, to).map(drawable);
      values.forEach(include);
      addLine(shapes, line.style, times, values, colour(line.colour));
      if (line.style === "bars") include(drawable(0));
    }
    if (["fraction", "bps"].includes(this.unit)) include(0);
    const reach = 3 * Math.max(Math.abs(shapes.low), Math.abs(shapes.high));
    for (const levels of this.levels) {
      for (const y of levels.values) {
        shapes.levels.push({y, colour: colour(levels.colour)});
        // A level far from the data would flatten it.
        if (Math.abs(y) <= reach) include(y);
      }
    }

    let marks = this.marks.filter(({fill, y}) => fill.time >= start && fill.time <= end && !isNaN(drawable(y)));
    const size = clamp(2 * width / marks.length, 4, 10);
    if (marks.length > MOST_MARKS_A_PIXEL * width) {
      shapes.notices.push(`Zoom in to see the ${showNumber(marks.length)} fills`);
      marks = marks.filter(({fill}) => fill.isOpen);
    }
    marks.forEach(({y}) => include(y));
    shapes.marks = marks.map((mark) => markShape(mark, size, colour));
    return shapes;
  }
}

function addLine(shapes, style, times, values, colour) {
  if (style === "steps") {
    shapes.lines.push({...staircase(times, values), colour});
  } else if (style === "bars") {
    const {xs, ys} = staircase(times, values.map((value) => value || 0));
    shapes.areas.push({xs: [xs[0], ...xs, xs.at(-1)], ys: [0, ...ys, 0], colour, alpha: 0.5});
  } else if (style === "line") {
    shapes.lines.push({xs: times, ys: values, colour});
  }
  // A value between two gaps has no line, and would not be seen.
  values.forEach((y, i) => {
    const isAlone = isNaN(values[i - 1]) && isNaN(values[i + 1]);
    if (!isNaN(y) && (style === "dots" || isAlone)) shapes.dots.push({x: times[i], y, colour});
  });
}

// Each value stands from its own time until the next.
function staircase(times, values) {
  const xs = [];
  const ys = [];
  values.forEach((value, i) => {
    xs.push(times[i], times[i + 1] ?? times[i]);
    ys.push(value, value);
  });
  return {xs, ys};
}

function markShape({fill, y}, size, colour) {
  const isBuy = fill.size > 0;
  const outline = colour(isBuy ? "long" : "short");
  return {
    x: fill.time,
    y,
    marker: isBuy ? "triangle" : "inverted_triangle",
    size: fill.isOpen ? 11 : size,
    colour: outline,
    fill: EXIT_EFFECTS.includes(fill.effect) ? colour("paper") : outline,
    isOpen: fill.isOpen,
  };
}
