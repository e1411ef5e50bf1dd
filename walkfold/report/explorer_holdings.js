// The panel of what a portfolio held: stacked areas for a few symbols, and a heat map for more.

// explorer.html has this many series colours.
const MOST_STACKED = 8;
const COLUMN_PIXELS = 2;
const LABELLED_ROW_PIXELS = 10;

class Holdings {
  constructor({symbols, times, weights, stride}, height) {
    this.times = times;
    this.stride = stride;
    this.unit = "fraction";
    this.isStacked = symbols.length <= MOST_STACKED;
    this.height = this.isStacked ? height : 2 * height;
    this.title = this.isStacked ? "Holdings, as shares of equity" : "Holdings by symbol";
    this.symbols = symbols.map((name, i) => {
      const own = weights.subarray(i * times.length, (i + 1) * times.length);
      const total = own.reduce((sum, weight) => sum + (weight || 0), 0);
      return {name, weights: own, total, colour: this.isStacked ? `series-${i}` : null};
    });
    if (!this.isStacked) this.symbols.sort((a, b) => b.total - a.total);
  }

  key() {
    if (this.isStacked) return this.symbols.map(({name, colour}) => [swatch(colour, "area"), name]);
    return [
      [swatch("long", "area"), "Long"],
      [swatch("short", "area"), "Short"],
    ];
  }

  shapes(view) {
    const columns = this.columns(view);
    const shapes = this.isStacked ? this.stackedAreas(columns, view) : this.heatMap(columns, view);
    const bars = Math.round(this.stride * (columns.at(-1).to - columns[0].from) / columns.length);
    if (bars > 1) shapes.notices.push(`Means of about ${showNumber(bars)} bars`);
    return shapes;
  }

  // Cuts the view into narrow columns. Each has the closes within it, or else the latest before it.
  columns({start, end, width}) {
    const count = Math.max(Math.round(width / COLUMN_PIXELS), 1);
    const step = (end - start) / count;
    return Array.from({length: count}, (_, i) => {
      const left = start + i * step;
      const right = left + step;
      const to = Math.max(lastUpTo(this.times, right + 0.5), 0) + 1;
      return {left, right, from: Math.min(lastUpTo(this.times, left) + 1, to - 1), to};
    });
  }

  // Longs are stacked up from zero and shorts down, so a symbol that changes sides within a column is on both.
  stackedAreas(columns, {colour}) {
    const edges = columns.flatMap(({left, right}) => [left, right]);
    const xs = [...edges, ...[...edges].reverse()];
    const twice = (values) => values.flatMap((value) => [value, value]);
    const areas = [];
    const extremes = [];
    for (const side of [-1, 1]) {
      let base = columns.map(() => 0);
      for (const symbol of this.symbols) {
        const onThisSide = (weight) => (side * weight > 0 ? weight : 0);
        const top = columns.map((column, i) => base[i] + meanIn(column, symbol.weights, onThisSide));
        areas.push({xs, ys: [...twice(top), ...twice(base).reverse()], colour: colour(symbol.colour), alpha: 0.85});
        base = top;
      }
      extremes.push(...base);
    }
    const levels = [{y: 0, colour: colour("ink")}];
    return {areas, levels, low: Math.min(0, ...extremes), high: Math.max(0, ...extremes), notices: []};
  }

  // Where there are more symbols than pixels, neighbours share a row, which shows the largest of their positions.
  heatMap(columns, {start, end, height, colour}) {
    this.symbolsARow = Math.ceil(this.symbols.length / Math.max(height, 1));
    this.rowCount = Math.ceil(this.symbols.length / this.symbolsARow);
    const cells = new Float64Array(this.rowCount * columns.length);
    this.symbols.forEach(({weights}, position) => {
      // An image's first row is at the bottom.
      const row = this.rowCount - 1 - Math.floor(position / this.symbolsARow);
      columns.forEach((column, i) => {
        const mean = meanIn(column, weights, (weight) => weight || 0);
        const cell = row * columns.length + i;
        if (Math.abs(mean) > Math.abs(cells[cell])) cells[cell] = mean;
      });
    });

    // One huge position must not wash out the rest.
    const sizes = cells.map(Math.abs).filter(Boolean).sort();
    const fullSize = sizes[Math.floor(0.98 * sizes.length)];
    const [long, short] = ["long", "short"].map((name) => colour(name).match(/[\d.]+/g).slice(0, 3).map(Number));
    const pixels = new Uint8ClampedArray(4 * cells.length);
    cells.forEach((weight, cell) => {
      pixels.set(weight > 0 ? long : short, 4 * cell);
      pixels[4 * cell + 3] = 255 * Math.abs(weight) / fullSize;
    });
    const {ndarray} = Bokeh.require("core/util/ndarray");
    const image = ndarray(pixels.buffer, {dtype: "uint32", shape: [this.rowCount, columns.length]});
    const hasLabels = this.symbols.length * LABELLED_ROW_PIXELS <= height;
    const notices = [fullSize ? `Full colour is ${showNumber(fullSize, "fraction")} of equity` : "Nothing was held"];
    if (this.symbolsARow > 1) notices.push(`A row shows the largest of ${this.symbolsARow} symbols`);
    return {
      isImage: true,
      image: [{image, x: start, y: 0, width: end - start, height: this.rowCount}],
      low: 0,
      high: this.rowCount,
      rowLabels: hasLabels ? this.symbols.map(({name}) => name) : [],
      notices,
    };
  }

  // The symbols of the heat map's row at some depth, from 0 at the top to 1 at the bottom.
  symbolsAt(depth) {
    if (this.isStacked || depth < 0 || depth >= 1) return [];
    const first = Math.floor(depth * this.rowCount) * this.symbolsARow;
    return this.symbols.slice(first, first + this.symbolsARow);
  }
}

function meanIn({from, to}, weights, counted) {
  let sum = 0;
  for (let i = from; i < to; i++) sum += counted(weights[i]);
  return sum / (to - from);
}
