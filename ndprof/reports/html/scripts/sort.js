// Sorts a table by the column whose header is pressed: names from A, figures from the largest.
function sortBy(header) {
  const column = header.cellIndex;
  const isNames = column === 0;
  const ascending = header.ariaSort ? header.ariaSort === "descending" : isNames;
  for (const other of header.parentElement.cells) {
    other.ariaSort = null;
  }
  header.ariaSort = ascending ? "ascending" : "descending";

  const compare = isNames
    ? (a, b) => a.textContent.localeCompare(b.textContent, undefined, { numeric: true })
    : (a, b) => a.dataset.value - b.dataset.value;
  const [body] = header.closest("table").tBodies;
  const sign = ascending ? 1 : -1;
  body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[column], b.cells[column])));
  header.closest(".scroll").scrollTop = 0;
}

for (const header of document.querySelectorAll(".sortable thead th")) {
  header.addEventListener("click", () => sortBy(header));
}
