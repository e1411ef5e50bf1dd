// What the blocks of every page share.

// Undoes `pack` in packing.py.
async function unpack(text) {
  const zipped = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const endOfJson = bytes.indexOf(0);
  const arrays = bytes.subarray(endOfJson + 1);
  const json = new TextDecoder().decode(bytes.subarray(0, endOfJson));
  return JSON.parse(json, (_, value) => (value?.offset === undefined ? value : decodeNumbers(value, arrays)));
}

// The reverse of `_encode`. Codes may exceed 32 bits, so this cannot use bitwise operators.
function decodeNumbers({offset, count, width, first, unit, decimals}, bytes) {
  const values = new Float64Array(count).fill(NaN);
  const scale = 10 ** decimals;
  let whole = first;
  for (let i = 0; i < count; i++) {
    let code = 0;
    for (let byte = width - 1; byte >= 0; byte--) code = code * 256 + bytes[offset + byte * count + i];
    if (code === 0) continue;
    const step = code % 2 ? (code - 1) / 2 : -code / 2;
    whole += step * unit;
    values[i] = whole / scale;
  }
  return values;
}

// Stacks each table that is wider than its place, so that no number is cut off.
function fitTables(roomOf = (place) => place.clientWidth) {
  const places = [...document.querySelectorAll(".table")];
  for (const place of places) place.classList.remove("stacked");
  const narrow = places.filter((place) => leastWidth(place.firstElementChild) > roomOf(place));
  for (const place of narrow) place.classList.add("stacked");
}

function leastWidth(table) {
  table.style.width = "min-content";
  const width = table.offsetWidth;
  table.style.width = "";
  return width;
}

// Printing is announced while the page still has its layout for the screen. This is the width of the text on A4, in
// pixels of the screen's larger type.
const PAPER_WIDTH = 880;
addEventListener("beforeprint", () => fitTables((place) => (place.closest(".wide") ? PAPER_WIDTH : PAPER_WIDTH / 2 - 20)));
for (const event of ["resize", "afterprint"]) addEventListener(event, () => fitTables());
fitTables();
