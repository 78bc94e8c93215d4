// Unfolds what a link leads to. The browser does the rest, so that Back and sent links work.
const isInNotebook = location.href === "about:srcdoc";
const targetOf = (hash) => document.getElementById(hash.slice(1).split("?")[0]);

/** Returns whether anything was folded. */
function unfold(target) {
  const folded = target.closest("details:not([open])");
  if (folded) {
    folded.open = true;
    unfold(folded);
  }
  return Boolean(folded);
}

function goTo(target) {
  // `scrollIntoView` would scroll the notebook too.
  const { scrollPaddingTop } = getComputedStyle(document.documentElement);
  const { scrollMarginTop } = getComputedStyle(target);
  const room = Number.parseFloat(scrollPaddingTop) + Number.parseFloat(scrollMarginTop);
  scrollBy(0, target.getBoundingClientRect().top - room);
  target.focus({ preventScroll: true });
}

function followAddress() {
  const target = targetOf(location.hash);
  // The browser does not know where an address with the flame graph's choices leads.
  if (target && (unfold(target) || location.hash.includes("?"))) {
    goTo(target);
  }
}

for (const link of document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    const target = targetOf(link.getAttribute("href"));
    unfold(target);
    if (isInNotebook) {
      event.preventDefault(); // it would load the notebook's own address into the frame
      goTo(target);
    }
  });
}

addEventListener("hashchange", followAddress);
followAddress();
