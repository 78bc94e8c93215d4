// A `data-arrows` element is one stop for Tab, and the arrow keys move among the items in it.
/** Items whose tops differ by no more pixels than this are in one row. */
const ROW_SLACK = 6;
const itemsOf = (group) => [...group.querySelectorAll("[data-tip]")];

function makeTabStop(group, chosen) {
  for (const item of itemsOf(group)) {
    item.tabIndex = item === chosen ? 0 : -1;
  }
}

/** Returns the item in the nearest row above (-1) or below (1) that lies most in line. */
function inNextRow(items, current, direction) {
  const from = current.getBoundingClientRect();
  const candidates = items
    .map((item) => {
      const to = item.getBoundingClientRect();
      const aside = Math.max(to.left - from.right + 1, from.left - to.right + 1, 0);
      return { item, ahead: direction * (to.top - from.top), aside };
    })
    .filter(({ ahead }) => ahead > ROW_SLACK);
  const nearest = Math.min(...candidates.map(({ ahead }) => ahead));
  const row = candidates.filter(({ ahead }) => ahead <= nearest + ROW_SLACK);
  return row.sort((a, b) => a.aside - b.aside)[0]?.item;
}

const MOVES = {
  ArrowLeft: (items, current) => items[items.indexOf(current) - 1],
  ArrowRight: (items, current) => items[items.indexOf(current) + 1],
  ArrowUp: (items, current) => inNextRow(items, current, -1),
  ArrowDown: (items, current) => inNextRow(items, current, 1),
  Home: (items) => items[0],
  End: (items) => items.at(-1),
};

for (const group of document.querySelectorAll("[data-arrows]")) {
  makeTabStop(group, itemsOf(group)[0]);
}

document.addEventListener("keydown", (event) => {
  const group = event.target.closest("[data-arrows]");
  const isItem = group && event.target.matches("[data-tip]");
  if (isItem && event.key in MOVES && !(event.altKey || event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    const next = MOVES[event.key](itemsOf(group), event.target);
    if (next) {
      makeTabStop(group, next);
      next.focus();
    }
  }
});
