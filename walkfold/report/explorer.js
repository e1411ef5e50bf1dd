// The interactive chart of a run: which symbol and dates it shows, and the controls that change them.

const ZOOM_STEP = 2;
const FEWEST_BARS = 6;
const DRAG_PIXELS = 6;
// Marks on the first and last bar need room, and so does the last date's label.
const INSET_PIXELS = 7;
const RIGHT_BORDER_PIXELS = 16;

class Chart {
  constructor(run) {
    this.run = run;
    this.stacks = new Map(run.symbols);
    this.fills = fillsBySymbol(run.fills);
    this.readout = new Readout(run, (name) => this.showSymbol(name));
    this.first = run.account.times[0];
    this.last = run.account.times.at(-1);
    this.barLength = (this.last - this.first) / Math.max(run.account.bars - 1, 1);
    this.start = this.first;
    this.end = this.last;
    // Each is null, or has a `time` and the `symbols` of any row of the heat map.
    this.pointed = null;
    this.pinned = null;
    // Each is null, or two times between which the chart is shaded.
    this.dragged = null;
    this.trade = null;
  }

  // All the panels that any view needs are made at once, so that nothing later has to wait.
  async open() {
    const panelCount = (stack) => stack?.panels.length ?? 0;
    const {account, spread, exposure, holdings} = this.run;
    const inOverview = panelCount(spread) + panelCount(exposure) + (holdings ? 1 : 0);
    const count = panelCount(account) + Math.max(inOverview, ...[...this.stacks.values()].map(panelCount));
    this.allPanels = await Promise.all(Array.from({length: count}, () => Panel.create(this.run.blank_plot)));
    this.connectSymbols();
    this.connectZoom();
    this.connectPointer();
    this.connectPage();
    const [onlySymbol = null] = this.run.symbol_count === 1 ? this.stacks.keys() : [];
    this.setView(onlySymbol);
  }

  // Views

  // `symbol` is null for the whole portfolio or pair.
  setView(symbol) {
    const {account, spread, exposure, holdings} = this.run;
    const fillsOf = (name) => this.fills.get(name) ?? [];
    const linesOf = (stack) => stack?.panels.map((panel) => new Lines(panel, stack.times, fillsOf)) ?? [];
    const contents = linesOf(symbol === null ? spread : this.stacks.get(symbol));
    if (symbol === null) {
      if (holdings) contents.push(new Holdings(holdings, spread ? 1 : 3));
      contents.push(...linesOf(exposure));
    }
    contents.push(...linesOf(account));

    const fillsByTime = new Map();
    for (const fill of symbol === null ? [...this.fills.values()].flat() : fillsOf(symbol)) {
      if (!fillsByTime.has(fill.time)) fillsByTime.set(fill.time, []);
      fillsByTime.get(fill.time).push(fill);
    }
    // The cursor can rest on any time at which there is something to read.
    const times = [...new Set(contents.map((content) => content.times))].flatMap((own) => [...own]);
    const stops = Float64Array.from(new Set([...times, ...fillsByTime.keys()])).sort();
    this.view = {symbol, contents, fillsByTime, stops};

    this.panels = this.allPanels.slice(0, contents.length);
    this.allPanels.forEach((panel, i) => (panel.element.hidden = i >= contents.length));
    this.panels.forEach((panel, i) => panel.show(contents[i], i === 0, i === contents.length - 1));
    byId("symbol").selectedIndex = this.symbolChoices.indexOf(symbol);
    byId("fill-key").hidden = symbol === null;
    byId("spread-key").hidden = symbol !== null || !spread;
    byId("chart-notes").textContent = this.omissions(symbol).join(" ");
    this.draw();
  }

  showSymbol(symbol) {
    if (symbol === this.view.symbol) return;
    this.trade = null;
    this.pointed = null;
    if (this.pinned) this.pinned.symbols = [];
    this.setView(symbol);
    document.dispatchEvent(new CustomEvent("symbol-chosen", {detail: symbol}));
  }

  // Says what a large run's page had no room for.
  omissions(symbol) {
    const {account, holdings, fills, symbol_count: symbolCount} = this.run;
    const notes = [];
    for (const [name, stack] of [["price", this.stacks.get(symbol)], ["equity", account]]) {
      if (stack && stack.times.length < stack.bars) {
        const drawn = `${showNumber(stack.times.length)} of its ${showNumber(stack.bars)} bars`;
        notes.push(`The ${name} is drawn at ${drawn}, which keep its highs and lows.`);
      }
    }
    if (symbol === null && holdings?.stride > 1) {
      notes.push(`Holdings are those of one close in ${showNumber(holdings.stride)}.`);
    }
    if (fills.since !== null) {
      const since = showTime(fills.since, this.run.is_daily);
      notes.push(`The page has room only for the fills from ${since} on.`);
      notes.push(`fills.csv has all ${showNumber(fills.total)}.`);
    }
    if (!this.stacks.size) {
      notes.push("The run's files hold no prices.");
    } else if (this.stacks.size < symbolCount) {
      notes.push(`The page has the prices of ${showNumber(this.stacks.size)} of ${showNumber(symbolCount)} symbols.`);
    }
    return notes;
  }

  // Drawing

  draw() {
    const colour = currentColours();
    const chartWidth = byId("chart").clientWidth;
    // A run of one bar still needs an axis.
    const padding = this.start === this.end ? DAY_MS : 0;
    const view = {start: this.start - padding, end: this.end + padding, colour, wantsLog: byId("log-scale").checked};
    // The labels of the y axes are not known yet, so this width allows for usual ones.
    view.width = chartWidth - 80;
    const left = Math.ceil(Math.max(...this.panels.map((panel) => panel.prepare(view))));

    const width = Math.max(chartWidth - left - RIGHT_BORDER_PIXELS, 4 * INSET_PIXELS);
    const pixelLength = (view.end - view.start) / (width - 2 * INSET_PIXELS);
    const start = view.start - INSET_PIXELS * pixelLength;
    const end = start + width * pixelLength;
    this.timeAxis = {
      start,
      end,
      left,
      right: RIGHT_BORDER_PIXELS,
      dates: dateTicks({start, end, width, overhang: RIGHT_BORDER_PIXELS, isDaily: this.run.is_daily}),
      xOf: (time) => left + (time - start) / pixelLength,
      timeOf: (x) => start + (x - left) * pixelLength,
    };
    this.drawControls();
    for (const panel of this.panels) panel.draw(this.timeAxis, colour);
    this.drawCursor();
  }

  isInView(time) {
    return time >= this.start && time <= this.end;
  }

  // The first and last times in view at which there is something to read. A view of a weekend has those around it.
  stopsAtEdges() {
    const {stops} = this.view;
    const first = stops[lastUpTo(stops, this.start - 0.5) + 1];
    const last = stops[lastUpTo(stops, this.end)];
    return [Math.min(first, last), Math.max(first, last)];
  }

  drawControls() {
    const isWhole = this.start === this.first && this.end === this.last;
    byId("zoom-in").disabled = this.end - this.start <= FEWEST_BARS * this.barLength + 1;
    byId("zoom-out").disabled = isWhole;
    byId("whole").disabled = isWhole;
    byId("move-earlier").disabled = this.start === this.first;
    byId("move-later").disabled = this.end === this.last;

    // The Year box follows from the dates in view, so it cannot go stale.
    const isShown = (year) => String(this.fitted(...this.yearSpan(year))) === String([this.start, this.end]);
    const year = [Number(byId("year").value), ...this.years].find(isShown);
    byId("year").value = year ?? (isWhole ? "all" : "other");

    const [from, to] = this.stopsAtEdges().map((time) => showTime(time, this.run.is_daily));
    const zone = this.run.is_daily || !this.run.zone ? "" : `, ${this.run.zone}`;
    byId("chart-span").textContent = `${from} to ${to}${zone}`;
  }

  // The readout follows the pointer. Away from the chart it shows the pinned bar, or else the last in view.
  drawCursor() {
    if (this.pinned && !this.isInView(this.pinned.time)) this.pinned = null;
    const cursor = this.pointed ?? this.pinned;
    byId("chart-cursor").hidden = !cursor || !this.isInView(cursor.time);
    if (cursor) byId("chart-cursor").style.left = `${this.timeAxis.xOf(cursor.time)}px`;
    byId("unpin").hidden = !this.pinned;
    byId("readout").classList.toggle("pinned", Boolean(this.pinned));
    this.readout.show(this.view, cursor?.time ?? this.stopsAtEdges()[1], cursor?.symbols ?? []);

    const band = (this.dragged ?? this.trade)?.map((time) => this.timeAxis.xOf(clamp(time, this.start, this.end)));
    byId("chart-band").hidden = !band;
    if (band) {
      byId("chart-band").style.left = `${Math.min(...band)}px`;
      byId("chart-band").style.width = `${Math.abs(band[1] - band[0])}px`;
    }
  }

  // Zooming

  // Widens a span to a few bars, and slides it to lie within the data.
  fitted(start, end) {
    const length = Math.round(Math.max(end - start, FEWEST_BARS * this.barLength));
    if (length >= this.last - this.first) return [this.first, this.last];
    const from = clamp(Math.round((start + end - length) / 2), this.first, this.last - length);
    return [from, from + length];
  }

  zoomTo(start, end) {
    [this.start, this.end] = this.fitted(start, end);
    this.pointed = null;
    this.draw();
  }

  // Zooms about the pinned bar, which stays where it is, or else about the middle.
  zoomBy(factor) {
    const centre = this.pinned?.time ?? (this.start + this.end) / 2;
    this.zoomTo(centre - (centre - this.start) * factor, centre + (this.end - centre) * factor);
  }

  moveBy(shareOfView) {
    const shift = shareOfView * (this.end - this.start);
    this.zoomTo(this.start + shift, this.end + shift);
  }

  showAll() {
    this.trade = null;
    this.zoomTo(this.first, this.last);
  }

  yearSpan(year) {
    return [Math.max(Date.UTC(year, 0), this.first), Math.min(Date.UTC(year + 1, 0) - 1, this.last)];
  }

  showTrade({symbol, entry, exit}) {
    const hasOverview = this.symbolChoices.includes(null);
    if (this.stacks.has(symbol)) this.showSymbol(symbol);
    else if (hasOverview) this.showSymbol(null);
    const end = exit ?? this.last;
    const margin = Math.max((end - entry) / 2, 15 * this.barLength);
    this.trade = [entry, end];
    this.pinned = {time: entry, symbols: []};
    this.zoomTo(entry - margin, end + margin);
    byId("explorer").scrollIntoView();
  }

  // Controls

  connectSymbols() {
    const names = [...this.stacks.keys()].sort((a, b) => a.localeCompare(b, "en", {numeric: true}));
    const hasOverview = this.run.symbol_count > 1 || !names.length;
    this.symbolChoices = hasOverview ? [null, ...names] : names;
    const overviewName = this.run.spread ? "The pair" : "Portfolio";
    const box = byId("symbol");
    box.append(...this.symbolChoices.map((name) => new Option(name ?? overviewName)));
    box.parentElement.hidden = this.symbolChoices.length < 2;
    box.addEventListener("change", () => this.showSymbol(this.symbolChoices[box.selectedIndex]));
  }

  connectZoom() {
    const years = new Set(Array.from(this.run.account.times, (time) => new Date(time).getUTCFullYear()));
    this.years = years.size > 1 ? [...years] : [];
    const box = byId("year");
    box.append(...this.years.map((year) => new Option(year)));
    box.parentElement.hidden = !this.years.length;
    box.addEventListener("change", () => {
      if (box.value === "all") this.showAll();
      else this.zoomTo(...this.yearSpan(Number(box.value)));
    });
    const actions = {
      "zoom-in": () => this.zoomBy(1 / ZOOM_STEP),
      "zoom-out": () => this.zoomBy(ZOOM_STEP),
      "move-earlier": () => this.moveBy(-0.5),
      "move-later": () => this.moveBy(0.5),
      "whole": () => this.showAll(),
      "log-scale": () => this.draw(),
      "unpin": () => this.pin(null),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  }

  pin(cursor) {
    this.pinned = cursor;
    this.pointed = null;
    this.drawCursor();
  }

  timeAt(clientX) {
    const time = this.timeAxis.timeOf(clientX - byId("chart").getBoundingClientRect().left);
    return clamp(time, this.start, this.end);
  }

  // A pixel may hold many bars, so a mark near the pointer wins over the nearest bar.
  cursorAt({clientX, clientY}) {
    const {stops} = this.view;
    const time = clamp(this.timeAt(clientX), ...this.stopsAtEdges());
    const row = lastUpTo(stops, time);
    const nearest = stops[row + 1] - time < time - stops[row] ? stops[row + 1] : stops[row];
    const panel = this.panels.find(({element}) => clientY <= element.getBoundingClientRect().bottom);
    if (!panel) return {time: nearest, symbols: []};
    const {markTime, depth} = panel.probe(clientX, clientY);
    return {time: markTime ?? nearest, symbols: panel.content.symbolsAt?.(depth) ?? []};
  }

  // Moves the pin by some bars, and the view with it when it reaches the edge.
  stepBy(bars) {
    const {stops} = this.view;
    const from = (this.pinned ?? this.pointed)?.time ?? this.stopsAtEdges()[1];
    const time = stops[clamp(lastUpTo(stops, from) + bars, 0, stops.length - 1)];
    const beyond = time - clamp(time, this.start, this.end);
    if (beyond) this.zoomTo(this.start + beyond, this.end + beyond);
    this.pin({time, symbols: []});
  }

  connectPointer() {
    const chart = byId("chart");
    let pressedAt = null;
    let wasDrag = false;
    const hasMoved = (event) => pressedAt !== null && Math.abs(event.clientX - pressedAt) >= DRAG_PIXELS;
    const release = () => {
      pressedAt = null;
      this.dragged = null;
      this.pointed = null;
      this.drawCursor();
    };
    chart.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      pressedAt = event.clientX;
      chart.setPointerCapture(event.pointerId);
    });
    chart.addEventListener("pointermove", (event) => {
      const isDrag = event.pointerType === "mouse" && hasMoved(event);
      this.dragged = isDrag ? [this.timeAt(pressedAt), this.timeAt(event.clientX)] : null;
      this.pointed = this.cursorAt(event);
      this.drawCursor();
    });
    chart.addEventListener("pointerup", (event) => {
      if (pressedAt === null) return;
      wasDrag = Boolean(this.dragged);
      if (wasDrag) this.zoomTo(Math.min(...this.dragged), Math.max(...this.dragged));
      else if (hasMoved(event)) this.pinned = this.cursorAt(event);
      release();
    });
    // Pinning brings up a phone's readout. Done any sooner than this, a tap's click would land on that.
    chart.addEventListener("click", (event) => {
      if (!wasDrag) this.pin(this.cursorAt(event));
    });
    // The browser cancels a touch once it takes it for scrolling.
    chart.addEventListener("pointercancel", release);
    chart.addEventListener("pointerleave", release);
    chart.addEventListener("dblclick", () => {
      this.pinned = null;
      this.showAll();
    });
    chart.addEventListener("keydown", (event) => {
      const bars = {ArrowLeft: -1, ArrowRight: 1}[event.key];
      if (event.key === "Escape") this.pin(null);
      if (!bars || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.stepBy(bars);
    });
  }

  connectPage() {
    document.addEventListener("row-picked", ({detail}) => this.showTrade(detail));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    // A key that wraps to another line resizes the plots too. Drawing may resize them again, so it waits for a frame.
    const resizes = new ResizeObserver(() => {
      cancelAnimationFrame(this.redrawRequest);
      this.redrawRequest = requestAnimationFrame(() => this.draw());
    });
    for (const panel of this.allPanels) resizes.observe(panel.holder);
    addEventListener("beforeprint", () => this.drawForPrint());
    addEventListener("afterprint", () => {
      byId("explorer").classList.remove("printing");
      this.draw();
    });
  }

  async drawForPrint() {
    byId("explorer").classList.add("printing");
    // The first drawing may wrap a key, and so change the heights.
    this.draw();
    this.draw();
    // Bokeh takes in new data through a chain of promises. They settle before the browser prints, as no timer would.
    for (let turn = 0; turn < 200; turn++) await null;
    for (const panel of this.panels) panel.paintForPrint();
  }
}

async function openChart() {
  Bokeh.logger.set_level("warn");
  const parts = await Promise.all(byId("explorer-data").textContent.split(" ").map(unpack));
  const run = Object.assign(...parts);
  await new Chart(run).open();
  document.body.dataset.ready = "";
}

openChart();
