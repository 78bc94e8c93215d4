// Shows the `data-tip` of whatever is pointed at, is tapped or has the focus.
const GAP = 8;
const tip = document.getElementById("tip");
let subject = null;

function hide() {
  subject?.removeAttribute("aria-describedby");
  subject = null;
  tip.hidden = true;
}

function show(event) {
  hide();
  subject = event.target.closest("[data-tip]");
  if (subject) {
    subject.setAttribute("aria-describedby", tip.id);
    tip.textContent = subject.dataset.tip;
    tip.hidden = false;
    place(event.clientX);
  }
}

function place(pointerX) {
  const { left, top, bottom } = subject.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = bottom + GAP + tip.offsetHeight <= clientHeight;
  const x = Math.min(pointerX ?? left, clientWidth - tip.offsetWidth - GAP);
  tip.style.left = `${Math.max(x, GAP)}px`;
  tip.style.top = `${fitsBelow ? bottom + GAP : Math.max(top - GAP - tip.offsetHeight, 0)}px`;
}

document.addEventListener("pointerover", show);
document.addEventListener("focusin", show);
document.addEventListener("click", (event) => event.target.isConnected && show(event));
document.addEventListener("focusout", hide);
document.documentElement.addEventListener("mouseleave", hide);
document.addEventListener("scroll", () => subject && place());
document.addEventListener("keydown", (event) => event.key === "Escape" && hide());
