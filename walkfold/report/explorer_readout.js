// The one place where the values at the cursor are shown, so that no two hovers can cover each other.

// Any smaller position arrives as this.
const SMALLEST_WEIGHT = 0.0001;
const EFFECT_WORDS = {
  opens: "opens a trade",
  adds: "adds to the position",
  reduces: "reduces the position",
  closes: "closes the trade",
  reverses: "reverses the position",
};

class Readout {
  // `choose` is called with the name of a symbol that is clicked.
  constructor(run, choose) {
    this.run = run;
    this.choose = choose;
    this.choices = new Set(run.symbols.map(([name]) => name));
  }

  // `pointedAt` are the symbols of the heat map's row under the pointer.
  show(view, time, pointedAt) {
    const holdings = view.contents.find((content) => content instanceof Holdings);
    const values = view.contents.filter((content) => content !== holdings).flatMap((lines) => this.values(lines, time));
    const sections = [element("ul", "values", ...values)];
    if (pointedAt.length) sections.push(this.weights("This row", holdings, pointedAt, time, "pointed-at"));
    if (holdings) sections.push(this.held(holdings, time));
    sections.push(this.fills(view, time));
    byId("readout-time").textContent = this.showTime(time);
    byId("readout-body").replaceChildren(...sections);
  }

  showTime(time) {
    return showTime(time, this.run.is_daily);
  }

  // A symbol has no bar on its holidays, and a thinned line lacks some, so an earlier value is shown with its date.
  values({lines, times, unit}, time) {
    const row = lastUpTo(times, time);
    const items = [];
    lines.forEach(({label, values, colour, group}, i) => {
      if (group && group !== lines[i - 1]?.group) items.push(element("li", "group", group));
      const name = element("span", "", swatch(colour), label);
      if (row >= 0 && times[row] !== time && i === 0) {
        name.append(element("small", "", "as of ", element("span", "number", this.showTime(times[row]))));
      }
      items.push(element("li", group ? "in-group" : "", name, number(values[row], unit)));
    });
    return items;
  }

  fills(view, time) {
    const {since} = this.run.fills;
    const items = (view.fillsByTime.get(time) ?? []).map(describeFill);
    if (since !== null && time < since) {
      items.push(element("li", "", element("small", "", `Those before ${this.showTime(since)} are in fills.csv.`)));
    }
    return items.length ? section("fills", "Fills", element("ul", "", ...items)) : "";
  }

  held(holdings, time) {
    const row = lastUpTo(holdings.times, time);
    const weightOf = ({weights}) => weights[row];
    const held = holdings.symbols.filter(weightOf).sort((a, b) => Math.abs(weightOf(b)) - Math.abs(weightOf(a)));
    const longs = held.filter((symbol) => weightOf(symbol) > 0).length;
    let title = `Held: ${showNumber(longs)} long, ${showNumber(held.length - longs)} short`;
    if (!held.length) title = holdings.symbols.map(weightOf).every(isNaN) ? "No equity is left" : "Nothing held";
    return this.weights(title, holdings, held, time, "held");
  }

  weights(title, {times}, symbols, time, className) {
    const row = lastUpTo(times, time);
    const items = symbols.map(({name, colour, weights}) => {
      const label = element("span", "", ...(colour ? [swatch(colour, "area")] : []), this.link(name));
      const isTiny = Math.abs(weights[row]) === SMALLEST_WEIGHT;
      return element("li", "", label, isTiny ? element("span", "number", "≈0%") : number(weights[row], "fraction"));
    });
    const heading = times[row] === time ? title : `${title}, as of ${this.showTime(times[row])}`;
    return section(className, heading, element("ul", "values", ...items));
  }

  link(name) {
    if (!this.choices.has(name)) return name;
    const button = element("button", "", name);
    button.addEventListener("click", () => this.choose(name));
    return button;
  }
}

function section(className, heading, list) {
  return element("section", className, element("h3", "", heading), list);
}

function number(value, unit) {
  return element("span", "number", showNumber(value, unit));
}

function describeFill({symbol, size, price, reason, effect, isOpen}) {
  const side = size > 0 ? element("b", "buy", "Buy") : element("b", "sell", "Sell");
  const details = [reason, EFFECT_WORDS[effect]].filter(Boolean).join(", ");
  const note = element("small", "", details, ...(isOpen ? [", ", element("b", "", "still open")] : []));
  return element("li", "", side, " ", number(Math.abs(size), "size"), ` ${symbol} at `, number(price, "price"), note);
}
