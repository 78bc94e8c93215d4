// Selecting text in the head of a card, by a drag or a double click, does not fold it.
for (const summary of document.querySelectorAll("summary")) {
  const details = summary.parentElement;
  let wasOpen;
  summary.addEventListener("click", (event) => {
    const clicks = event.detail; // 0 for a key
    const selection = getSelection();
    const hasSelected = !selection.isCollapsed && summary.contains(selection.anchorNode);
    wasOpen = clicks > 1 ? wasOpen : details.open;
    if (clicks > 0 && hasSelected && !event.target.closest("a")) {
      event.preventDefault();
      details.open = wasOpen;
    }
  });
}
