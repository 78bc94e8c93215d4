// Draws the views that flame.py describes. Stacks can be too deep to recurse over.
const NARROWEST = 0.001;
const NEARLY_ALL = 0.99;
const MEASURES = ["time", "bytes", "count"];
const BASES = ["the run", "the bytes allocated", "all ops"];
const ADDRESS = "#flame?";
const byId = (name) => document.getElementById(`flame-${name}`);
const { labels, figures, views, wholes } = JSON.parse(byId("data").textContent);
const canvas = byId("boxes");
const controls = byId("controls").elements;
const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 });

/** The chosen view, its nodes with parents first, and the node that fills the width. */
let view;
let nodes;
let zoomed;

function chooseView() {
  view = views.find(({ key }) => key === controls.view.value) ?? views[0];
  controls.view.value = view.key;
  nodes = [];
  for (const [parentIndex, label, figure] of view.boxes) {
    const [sizes, words] = figures[figure];
    const [kind, name, expression, location] = labels[label];
    const parent = nodes[parentIndex];
    const node = { kind, name, expression, location, sizes, words, parent, children: [] };
    parent?.children.push(node);
    nodes.push(node);
  }
  [zoomed] = nodes;
  byId("note").textContent = view.note;
}

/** Marks the nodes of that name or, if there are none, those with it in their name or place. */
function markMatches(query) {
  const named = nodes.filter(({ name }) => name.toLowerCase() === query);
  const total = named.find(({ kind }) => kind === "op" || kind === "call");
  for (const node of nodes) {
    const text = `${node.name} ${node.location}`.toLowerCase();
    const isNamed = node.name.toLowerCase() === query && (!total || node.kind === total.kind);
    const fits = named.length > 0 ? isNamed : text.includes(query);
    node.matches = query !== "" && node.kind !== "root" && fits;
    node.inMatch = node.matches || node.parent?.inMatch;
  }
  for (const node of nodes.toReversed()) {
    node.holdsMatch = node.matches || node.children.some((child) => child.holdsMatch);
  }
  return total;
}

/** Says how much matches. An op or a library call has the figures of its table. */
function search(query, measure) {
  const total = markMatches(query);
  const share = (size) => percent.format(Math.min(size / (wholes[measure] || 1), 1));
  if (total) {
    const [sizes, words] = figures[view.totals[total.name]];
    if (total.kind === "call") {
      return `${total.name}, with its ops: ${words[0]}`;
    }
    const part = `${words[measure]}, ${share(sizes[measure])} of ${BASES[measure]}`;
    return `${total.name}: ${measure === 0 ? `${words[0]}, in ${words[2]}` : part}`;
  }
  const outermost = nodes.filter((node) => node.matches && !node.parent.inMatch);
  if (outermost.length === 0) {
    return query && (view.note ? "no match in the boxes shown" : "no match");
  }
  const size = outermost.reduce((sum, node) => sum + node.sizes[measure], 0);
  const isTiny = size > 0 && size < 0.0005 * wholes[measure];
  const amount = isTiny ? "<0.1%" : `${view.note && "at least "}${share(size)}`;
  return `${amount} of ${BASES[measure]} matches`;
}

/** Whether the node is a library's frame that does next to nothing but pass a call on. */
function isFolded(node, measure) {
  const passesOn = node.children.some(
    (child) => child.kind !== "op" && child.sizes[measure] >= NEARLY_ALL * node.sizes[measure],
  );
  const wanted = node.matches || node === zoomed;
  return controls.fold.checked && node.kind === "library" && passesOn && !wanted;
}

/** Returns where each box goes: the callers of the zoomed node at full width, then its subtree. */
function layOut(measure) {
  const callers = [];
  for (let node = zoomed.parent; node; node = node.parent) {
    if (!isFolded(node, measure)) {
      callers.unshift(node);
    }
  }
  const places = callers.map((node, depth) => ({ node, depth, left: 0, width: 1, above: true }));
  const whole = zoomed.sizes[measure] || 1;
  const pending = [{ node: zoomed, depth: callers.length, left: 0, width: 1 }];
  while (pending.length > 0) {
    const place = pending.pop();
    const shown = !isFolded(place.node, measure);
    if (shown) {
      places.push(place);
    }
    let { left } = place;
    for (const node of place.node.children.sort((a, b) => b.sizes[measure] - a.sizes[measure])) {
      const width = node.sizes[measure] / whole;
      if (width >= NARROWEST || node.holdsMatch) {
        pending.push({ node, depth: place.depth + Number(shown), left, width });
      }
      left += width;
    }
  }
  return places.sort((a, b) => a.depth - b.depth || a.left - b.left);
}

function boxFor({ node, depth, left, width, above }, measure) {
  const box = document.createElement("button");
  const name = document.createElement("b");
  name.textContent = node.name;
  box.append(name, ` ${node.expression || node.location || node.words[measure]}`);
  box.className = node.kind;
  box.classList.toggle("above", Boolean(above));
  box.classList.toggle("match", node.matches);
  box.style.cssText = `--depth:${depth};left:${100 * left}%;width:${100 * width}%`;
  box.tabIndex = node === zoomed ? 0 : -1;
  const lines = [`${node.name} ${node.location}`, node.expression, node.words.join(" · ")];
  box.dataset.tip = lines.filter(Boolean).join("\n");
  box.addEventListener("click", () => zoomTo(node));
  return box;
}

function draw() {
  const measure = MEASURES.indexOf(controls.measure.value);
  byId("matches").textContent = search(controls.search.value.trim().toLowerCase(), measure);
  byId("out").disabled = zoomed === nodes[0];
  const places = layOut(measure);
  canvas.style.setProperty("--rows", places.at(-1).depth + 1);
  canvas.replaceChildren(...places.map((place) => boxFor(place, measure)));
}

/** Puts the choices in the address, so that Back, Forward and a sent link bring them along. */
function remember() {
  const choices = new URLSearchParams(new FormData(byId("controls")));
  choices.set("zoom", nodes.indexOf(zoomed));
  if (location.href !== "about:srcdoc") {
    history.replaceState(null, "", ADDRESS + choices);
  }
}

function recall() {
  if (location.hash.startsWith(ADDRESS)) {
    const choices = new URLSearchParams(location.hash.slice(ADDRESS.length));
    for (const name of ["measure", "view", "search"]) {
      controls[name].value = choices.get(name) ?? "";
    }
    controls.fold.checked = choices.has("fold");
    chooseView();
    zoomed = nodes[choices.get("zoom")] ?? zoomed;
  }
  draw();
}

function zoomTo(node) {
  zoomed = node;
  draw();
  canvas.querySelector("[tabindex='0']").focus({ preventScroll: true });
  remember();
}

controls.view.addEventListener("input", chooseView);
byId("controls").addEventListener("input", (event) => {
  draw();
  if (event.target === controls.search && nodes[0].holdsMatch && !canvas.querySelector(".match")) {
    [zoomed] = nodes;
    draw();
  }
  remember();
});
byId("controls").addEventListener("submit", (event) => event.preventDefault());
byId("out").addEventListener("click", () => zoomTo(nodes[0]));
canvas.addEventListener("keydown", (event) => event.key === "Escape" && zoomTo(nodes[0]));
addEventListener("hashchange", recall);
chooseView();
recall();
