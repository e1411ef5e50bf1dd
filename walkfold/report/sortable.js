// Fills each table that sortable.py packed. The user's text is only ever set as text.
document.querySelectorAll(".sortable").forEach(async (block) => {
  const PAGE = 20;
  const table = block.querySelector("table");
  const headings = [...table.tHead.rows[0].cells];
  const part = (name) => block.querySelector(`.${name}`);

  // The chart may choose a symbol before the rows are unpacked.
  let symbol = null;
  let refresh = () => {};
  document.addEventListener("symbol-chosen", ({detail}) => {
    if (detail === symbol) return;
    symbol = detail;
    refresh();
  });
  const content = await unpack(block.querySelector("script").textContent);

  for (const field of content.times) {
    let time = 0;
    content.values[field] = content.values[field].map((step) => (step === null ? null : (time += step)));
  }
  const fields = Object.entries(content.values);
  const rows = fields[0][1].map((_, i) => Object.fromEntries(fields.map(([field, values]) => [field, values[i]])));

  const number = (options) => new Intl.NumberFormat("en-US", options).format;
  const decimals = (digits) => ({minimumFractionDigits: digits, maximumFractionDigits: digits});
  const forms = {
    text: String,
    time: (time) => new Date(time).toISOString().slice(0, content.is_daily ? 10 : 19).replace("T", " "),
    count: number(decimals(0)),
    money: number(decimals(2)),
    price: number({maximumSignificantDigits: 7}),
    ratio: number(decimals(2)),
    percent: number({style: "percent", ...decimals(1)}),
  };

  function addRow(row) {
    const line = table.tBodies[0].insertRow();
    for (const {field, label, form, blank} of content.columns) {
      const cell = line.insertCell();
      cell.className = form;
      cell.dataset.label = label;
      cell.textContent = row[field] === null ? blank : forms[form](row[field]);
    }
    const keys = Object.entries(content.pick);
    if (!keys.length) return;
    const detail = Object.fromEntries(keys.map(([key, field]) => [key, row[field]]));
    const pick = () => document.dispatchEvent(new CustomEvent("row-picked", {detail}));
    line.tabIndex = 0;
    line.addEventListener("click", pick);
    line.addEventListener("keydown", ({key}) => key === "Enter" && pick());
  }

  let offset = 0;

  function showPage(start) {
    offset = start;
    const isFiltered = content.follows_symbol && symbol !== null;
    const chosen = isFiltered ? rows.filter((row) => row.symbol === symbol) : rows;
    const end = Math.min(offset + PAGE, chosen.length);
    table.tBodies[0].replaceChildren();
    chosen.slice(offset, end).forEach(addRow);
    const span = chosen.length ? `${forms.count(offset + 1)} to ${forms.count(end)} of ${forms.count(chosen.length)}` : "None";
    part("shown").textContent = `${span}${isFiltered ? ` in ${symbol}` : ""}. ${content.note}`;
    part("earlier").disabled = offset === 0;
    part("later").disabled = end === chosen.length;
    fitTables();
  }

  function sortBy({field, form}, heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = form === "text" ? new Intl.Collator("en", {numeric: true}).compare : (a, b) => a - b;
    // What is missing comes last, whichever way the rest runs.
    rows.sort(({[field]: a}, {[field]: b}) => (a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b)));
    showPage(0);
  }

  headings.forEach((heading, i) => heading.addEventListener("click", () => sortBy(content.columns[i], heading)));
  part("earlier").addEventListener("click", () => showPage(offset - PAGE));
  part("later").addEventListener("click", () => showPage(offset + PAGE));
  refresh = () => content.follows_symbol && showPage(0);
  showPage(0);
  block.ariaBusy = "false";
});
