// Fills the chart from what explorer.py packed. The user's text is only ever set as text.
(async () => {
  const MOST_MARKS = 2000;
  const DAY_MS = 864e5;
  const byId = (id) => document.getElementById(id);
  const count = (number) => number.toLocaleString("en-US");

  // Times arrive as the steps between them.
  function cumulative(steps) {
    let sum = 0;
    return steps.map((step) => (sum += step));
  }

  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  }

  function asColumns({time, bars, ...lines}) {
    const numbers = Object.entries(lines).map(([name, values]) => [name, values.map((value) => value ?? NaN)]);
    return {time: cumulative(time), ...Object.fromEntries(numbers)};
  }

  const run = await unpack(byId("explorer-data").textContent);
  const trades = cumulative(run.trades.entry).map((entry, i) => ({
    ...Object.fromEntries(Object.entries(run.trades).map(([name, values]) => [name, values[i]])),
    entry,
    exit: run.trades.length[i] === null ? null : entry + run.trades.length[i],
  }));

  // The chart.
  Bokeh.logger.set_level("warn");
  await Bokeh.embed.embed_item(run.layout, "chart");
  const model = (name) => Bokeh.documents[0].get_model_by_name(name);
  const time = model("time");
  const account = asColumns(run.account);
  model("account").data = account;
  const first = account.time[0];
  const last = account.time.at(-1);
  const lines = {
    price: ["symbol", "price"],
    forecast: ["symbol", "forecast"],
    position: ["symbol", "position"],
    equity: ["account", "equity", "equity_held"],
    drawdown: ["account", "drawdown", "drawdown_held"],
  };

  // Scales each panel to what is in view, and to the point on either side, so that no line leaves the panel.
  function fitToView() {
    for (const [name, [source, ...columns]] of Object.entries(lines)) {
      const {data} = model(source);
      let [low, high] = ["price", "equity"].includes(name) ? [Infinity, -Infinity] : [0, 0];
      data.time.forEach((_, i) => {
        const next = data.time[i + 1] ?? Infinity;
        const previous = data.time[i - 1] ?? -Infinity;
        if (next < time.start || previous > time.end) return;
        for (const value of columns.map((column) => data[column][i]).filter(Number.isFinite)) {
          low = Math.min(low, value);
          high = Math.max(high, value);
        }
      });
      const margin = 0.06 * (high - low || Math.abs(high) || 1);
      if (low <= high) model(`${name} panel`)?.y_range.setv({start: low - margin, end: high + margin});
    }
    // Thousands of marks would hide the price.
    const inView = model("exit").data.time.filter((one) => one >= time.start && one <= time.end).length;
    const size = Math.max(4, Math.min(9, 1.3 * byId("chart").clientWidth / (inView + 1)));
    for (const marks of ["long", "short", "exit"].map((kind) => model(`${kind} marks`))) {
      marks.visible = inView <= MOST_MARKS;
      marks.glyph.size = size;
    }
    byId("crowded").hidden = inView <= MOST_MARKS;
  }

  function zoom(start, end) {
    const margin = 0.01 * (end - start) || DAY_MS;
    time.setv({start: start - margin, end: end + margin});
  }

  function showSymbol(index) {
    const [name, series] = run.symbols[index];
    const symbolTrades = trades.filter((trade) => trade.symbol === name);
    model("symbol").data = asColumns(series);
    for (const kind of ["long", "short", "exit"]) {
      const end = kind === "exit" ? "exit" : "entry";
      const marked = symbolTrades.filter((trade) => (kind === "exit" ? trade.exit !== null : trade.side === kind));
      const column = (field) => marked.map((trade) => trade[field]);
      model(kind).data = {time: column(end), price: column(`${end}_price`), net: column("net")};
    }
    byId("symbol").value = index;
    const notes = [];
    if (series.time.length < series.bars) {
      notes.push(`Of ${count(series.bars)} bars, ${count(series.time.length)} are drawn, which keep the highs and lows of the price.`);
    }
    if (trades.length < run.counts.trades) {
      notes.push("Only the largest gains and losses are marked.");
    }
    if (run.symbols.length < run.counts.symbols) {
      notes.push(`${count(run.symbols.length)} of the ${count(run.counts.symbols)} symbols can be chosen.`);
    }
    byId("chart-notes").textContent = notes.join(" ");
    fitToView();
  }

  const choices = run.symbols.map(([name], index) => new Option(name, index));
  byId("symbol").append(...choices.sort((a, b) => a.text.localeCompare(b.text, "en", {numeric: true})));
  byId("symbol").parentElement.hidden = run.symbols.length < 2;
  byId("symbol").addEventListener("change", (event) => showSymbol(Number(event.target.value)));
  const years = new Set(account.time.map((one) => new Date(one).getUTCFullYear()));
  if (years.size > 1) {
    for (const year of years) byId("year").add(new Option(year, year));
  }
  byId("year").parentElement.hidden = years.size < 2;
  byId("year").addEventListener("change", ({target}) => {
    const year = Number(target.value);
    if (year) {
      zoom(Math.max(Date.UTC(year, 0), first), Math.min(Date.UTC(year + 1, 0), last));
    } else {
      zoom(first, last);
    }
  });
  byId("whole").addEventListener("click", () => { byId("year").value = ""; zoom(first, last); });
  // A zoom tool sets the other axes after this one, to what they were.
  for (const end of ["start", "end"]) time.properties[end].change.connect(() => queueMicrotask(fitToView));
  if (matchMedia("(pointer: coarse)").matches) {
    // A finger must still be able to scroll the page.
    const tools = Object.keys(lines).flatMap((name) => model(`${name} panel`)?.toolbar.tools ?? []);
    for (const tool of tools.filter(({type}) => type === "BoxZoomTool")) tool.active = false;
  }
  zoom(first, last);
  if (run.symbols.length) showSymbol(0);
  document.body.dataset.ready = "";
})();
