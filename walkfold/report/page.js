// What the blocks of every page share.

// Undoes `packed` in assets.py.
async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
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
