// One panel of the chart: a Bokeh plot under a key. Bokeh only draws. Pointing and zooming are in explorer.js.

const SNAP_PIXELS = 8;
const LABEL_LETTER_PIXELS = 6.6;
// Bokeh's formatter of dates picks one of these by the space between ticks. All get the format that the ticks need.
const DATE_SCALES = [
  "microseconds", "milliseconds", "seconds", "minsec", "minutes", "hourmin", "hours", "days", "months", "years",
];
// Each source of the blank plot, with the columns that its glyph reads.
const SOURCES = {
  image: ["image", "x", "y", "width", "height"],
  areas: ["xs", "ys", "colour", "alpha"],
  levels: ["y", "colour"],
  lines: ["xs", "ys", "colour"],
  dots: ["x", "y", "colour"],
  marks: ["x", "y", "marker", "size", "fill", "colour"],
};

// A canvas cannot read CSS variables, so this returns a function that gives their present values.
function currentColours() {
  const known = new Map();
  return (name) => {
    if (!known.has(name)) {
      const sample = byId("explorer").appendChild(swatch(name));
      known.set(name, getComputedStyle(sample).color);
      sample.remove();
    }
    return known.get(name);
  };
}

class Panel {
  static async create(blankPlot) {
    const panel = new Panel();
    const views = await Bokeh.embed.embed_item(blankPlot, panel.holder);
    [panel.view] = views.roots;
    panel.plot = panel.view.model;
    return panel;
  }

  constructor() {
    this.key = element("div", "key");
    this.holder = element("div", "plot");
    this.labels = element("div", "labels");
    this.copy = element("canvas", "copy");
    this.element = element("div", "panel", this.key, element("div", "frame", this.holder, this.copy, this.labels));
    byId("chart-band").before(this.element);
  }

  // Dates run above the first panel and below the last, so that one or the other is on screen.
  show(content, isFirst, isLast) {
    this.content = content;
    this.notice = element("span", "notice");
    const entries = content.key().map((entry) => element("span", "", ...entry));
    this.key.replaceChildren(element("b", "", content.title), ...entries, this.notice);
    this.element.style.flex = `${content.height} 0 0px`;
    this.element.classList.toggle("first", isFirst);
    this.element.classList.toggle("last", isLast);
    this.borders = {top: isFirst ? 22 : 6, bottom: isLast ? 22 : 6};
    this.plot.above[0].visible = isFirst;
    this.plot.below[0].visible = isLast;
    this.setBorders({min_border_top: this.borders.top, min_border_bottom: this.borders.bottom});
  }

  // Bokeh 3.8 does not notice new borders by itself.
  setBorders(borders) {
    if (Object.entries(borders).every(([name, pixels]) => this.plot[name] === pixels)) return;
    this.plot.setv(borders);
    this.view.invalidate_layout();
  }

  get height() {
    return this.holder.clientHeight - this.borders.top - this.borders.bottom;
  }

  // Works out what is in view, and returns the width that the labels of the y axis need. All panels get the largest.
  prepare(view) {
    this.shapes = this.content.shapes({...view, height: this.height});
    const {isLog, rowLabels, notices} = this.shapes;
    this.range = axisRange(this.shapes);
    const {formatter, letters} = axisLabels(this.range, this.content.unit, isLog);
    this.formatter = formatter;
    this.notice.textContent = notices.join(". ");
    const longestName = Math.max(0, ...(rowLabels ?? []).map((name) => name.length));
    return 10 + LABEL_LETTER_PIXELS * Math.max(letters, Math.min(longestName + 1, 10));
  }

  draw(timeAxis, colour) {
    const {plot, shapes} = this;
    this.timeAxis = timeAxis;
    plot.x_range.setv({start: timeAxis.start, end: timeAxis.end});
    const {ticks, format} = timeAxis.dates;
    plot.below[0].ticker.ticks = ticks;
    plot.below[0].formatter.setv(Object.fromEntries(DATE_SCALES.map((scale) => [scale, format])));
    this.drawValueAxis();
    for (const axis of [plot.left[0], plot.above[0], plot.below[0]]) axis.major_label_text_color = colour("muted");
    for (const grid of plot.center) grid.grid_line_color = colour("rule");
    for (const [name, columns] of Object.entries(SOURCES)) {
      const rows = shapes[name] ?? [];
      const data = columns.map((column) => [column, rows.map((row) => row[column])]);
      plot.document.get_model_by_name(name).data = Object.fromEntries(data);
    }
    this.setBorders({min_border_left: timeAxis.left, min_border_right: timeAxis.right});
    this.drawLabels();
  }

  drawValueAxis() {
    const {plot, formatter} = this;
    const {isLog, isImage} = this.shapes;
    const [start, end] = this.range;
    plot.y_range.setv({start, end});
    const scale = isLog ? "LogScale" : "LinearScale";
    if (plot.y_scale.type !== scale) plot.y_scale = new Bokeh.Models[scale]();
    const ticks = isImage ? [] : valueTicks(start, end, clamp(this.height / 28, 2, 7), isLog);
    plot.left[0].ticker.ticks = ticks;
    plot.left[0].formatter = formatter;
  }

  // Text that the user may have chosen is set in HTML, since Bokeh would read dollar signs in it as mathematics.
  drawLabels() {
    const place = (className, text, value, style) => {
      const label = element("span", className, text);
      Object.assign(label.style, {top: `${this.yOf(value)}px`, ...style});
      return label;
    };
    const names = this.shapes.rowLabels ?? [];
    const width = `${this.timeAxis.left - 5}px`;
    // The label of a mark near the left edge goes on its right.
    const openLabel = ({x, y}) => {
      const left = this.timeAxis.xOf(x);
      const side = left < this.timeAxis.left + 60 ? "after" : "before";
      return place(`open-label ${side}`, "open", y, {left: `${left}px`});
    };
    const open = (this.shapes.marks ?? []).filter((mark) => mark.isOpen);
    this.labels.replaceChildren(
      ...names.map((name, row) => place("row-label", name, names.length - row - 0.5, {width})),
      ...open.map(openLabel),
    );
  }

  // The pixels from the top of the plot down to a value.
  yOf(value) {
    const scaled = this.shapes.isLog ? Math.log : Number;
    const [low, high] = this.range.map((end) => scaled(end));
    return this.borders.top + this.height * (high - scaled(value)) / (high - low);
  }

  // Returns the time of any mark near a point of the window, and how far down the plot that point is, from 0 to 1.
  probe(clientX, clientY) {
    const box = this.holder.getBoundingClientRect();
    const x = clientX - box.left;
    const y = clientY - box.top;
    let markTime = null;
    let least = SNAP_PIXELS;
    for (const mark of this.shapes.marks ?? []) {
      const distance = Math.hypot(this.timeAxis.xOf(mark.x) - x, this.yOf(mark.y) - y);
      if (distance < least) {
        least = distance;
        markTime = mark.x;
      }
    }
    return {markTime, depth: (y - this.borders.top) / this.height};
  }

  // Bokeh paints at the next animation frame, and a page that is being printed has none. Chromium also prints
  // Bokeh's layers of canvas blank if they have just been painted, so the page gets a copy of their pixels.
  paintForPrint() {
    this.view.invalidate_layout();
    this.view.repaint();
    const {canvas} = this.view.export("png");
    const {width, height} = canvas;
    Object.assign(this.copy, {width, height});
    this.copy.getContext("2d").putImageData(canvas.getContext("2d").getImageData(0, 0, width, height), 0, 0);
  }
}
