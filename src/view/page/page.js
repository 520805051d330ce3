// The filter and the renewal change only `model`, a copy of the page that is not displayed. `patch` then changes
// the page where it differs, so that focus and open nodes stay.
const REFRESH_MS = 30000;
const TIMEOUT_MS = 20000;
// With many more in the page, typing and scrolling become slow.
const FIRST_NODES = 1000;
let model, nodes, stateWords, typeWords;
let isTyping = false;

const all = (root, selector) => Array.from(root.querySelectorAll(selector));
const address = () => new URLSearchParams(location.hash.slice(1));

// What the filter searches is gathered once, as that is slow on a large cluster.
function setModel(body) {
  model = body;
  nodes = all(model, "#nodes li").map((element) => ({
    element,
    text: [...all(element, "b, em").map((part) => part.textContent), element.dataset.state].join(" ").toLowerCase(),
    offers: JSON.parse(element.dataset.offers),
  }));
  const options = (name) => all(model, `[name=${name}] option`).slice(1);
  stateWords = new Map(options("state").map(({ text, value }) => [text.replace(" ", "_"), value]));
  typeWords = new Set(options("type").flatMap(({ value }) => [value.toLowerCase(), ...value.toLowerCase().split(/[_/ -]/)]));
}

// "h100 free" is a free H100, not a node that is called h100-1 and has something else free.
function criteria() {
  const { q = "", type, partition, state = "" } = Object.fromEntries(address());
  const typed = q.toLowerCase().replace(/powered\s+down/, "powered_down").match(/[^\s,]+/g) ?? [];
  const words = typed.filter((word) => !stateWords.has(word));
  const states = [...state, ...typed.flatMap((word) => stateWords.get(word) ?? [])];
  return {
    isSet: Boolean(type || partition || state || typed.length),
    matches(offer, text) {
      if (type && offer.type !== type) return false;
      if (partition && offer.partitions?.includes(partition) === false) return false;
      const name = offer.type.toLowerCase();
      const everything = `${name} ${text} ${offer.partitions?.join(" ").toLowerCase() ?? ""}`;
      const has = (word) => (typeWords.has(word) && name !== "untyped" ? name : everything).includes(word);
      return states.every((letter) => offer.states.includes(letter)) && words.every(has);
    },
    // The states that only some partitions find count when one of those is asked for.
    counts: (offer) =>
      !offer.differs || !states.length || partition || offer.partitions.some((name) => words.includes(name.toLowerCase())),
    partition,
  };
}

function filter() {
  if (!nodes.length) return;
  const { isSet, matches, counts, partition } = criteria();
  const rows = new Set();
  const limit = address().has("all") ? Infinity : FIRST_NODES;
  let shown = 0;
  for (const { element, text, offers } of nodes) {
    const found = offers.filter((offer) => matches(offer, text) && counts(offer));
    element.hidden = !found.length || ++shown > limit;
    for (const offer of found) {
      for (const name of offer.partitions ?? [""]) {
        if (!name || (partition ? name === partition : matches({ ...offer, partitions: [name] }, text))) {
          rows.add(name).add(`${name}\n${offer.type}`);
        }
      }
    }
  }
  for (const group of all(model, "#partitions tbody")) {
    group.hidden = isSet && !rows.has(group.dataset.name);
    for (const row of all(group, "[data-type]")) row.hidden = isSet && !rows.has(`${group.dataset.name}\n${row.dataset.type}`);
  }
  const part = (id) => model.querySelector(`#${id}`);
  part("shown").textContent = `${isSet ? `${shown} of ` : ""}${nodes.length} node${nodes.length === 1 ? "" : "s"}`;
  part("more").hidden = shown <= limit;
  part("more").textContent = `Show all ${shown} nodes`;
  part("clear").hidden = !isSet;
  part("nothing").hidden = shown > 0;
  part("results").hidden = shown === 0;
}

// What is hidden in the model is left out. An element with an id is never mistaken for another.
function patch(live, wanted) {
  if (live.isEqualNode(wanted)) return;
  if (live.nodeName !== wanted.nodeName || !live.attributes) return live.replaceWith(document.importNode(wanted, true));
  for (const { name } of [...live.attributes]) if (name !== "open" && !wanted.hasAttribute(name)) live.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (live.getAttribute(name) !== value) live.setAttribute(name, value);

  const children = [...wanted.childNodes].filter((child) => !child.hidden);
  const ids = new Set(children.map((child) => child.id));
  const kept = new Map();
  
  for (const child of [...live.children].filter(({ id }) => id)) ids.has(child.id) ? kept.set(child.id, child) : child.remove();
  let next = live.firstChild;
  for (const child of children) {
    // Moving an element would take its focus away, so what stands before it goes.
    while (kept.has(child.id) && next && !next.id) next = removeAndGetNext(next);
    const same = child.id ? kept.get(child.id) : next && !next.id ? next : null;
    if (same && same === next) next = next.nextSibling;
    else live.insertBefore(same ?? document.importNode(child, true), next);
    if (same) patch(same, child);
  }
  while (next) next = removeAndGetNext(next);
}

function removeAndGetNext(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function show() {
  filter();
  patch(document.body, model);
  for (const field of all(document, "#filter [name]")) {
    const value = address().get(field.name) ?? "";
    if (field.value !== value) field.value = value;
  }
}

// Browsers do not all keep the reader's place when what is above it changes.
async function showInPlace() {
  const top = (element) => element.getBoundingClientRect().top;
  const list = all(document, "#nodes li");
  const inView = list.length && top(list[0]) < 0 ? list.filter((node) => top(node) >= 0 && top(node) < innerHeight) : [];
  const places = inView.map((node) => [node, top(node)]);
  show();
  const left = places.filter(([node]) => node.isConnected);
  const [node, before] = left.find(([node]) => node.contains(document.activeElement)) ?? left[0] ?? [];
  if (!node || top(node) === before) return;
  // The nodes that come into view take their true height only in the next frames.
  for (let frame = 0; frame < 4; frame++) {
    scrollBy(0, top(node) - before);
    await new Promise(requestAnimationFrame);
  }
}

async function refresh() {
  try {
    const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!response.ok || !fresh.getElementById("script")) throw new Error(response.statusText);
    // After an upgrade of the exporter, this script and its style may not fit the new page.
    if (!fresh.getElementById("version")?.isEqualNode(document.getElementById("version"))) return location.reload();
    document.title = fresh.title;
    setModel(fresh.body);
  } catch {
    model.querySelector("#lost").hidden = false;
    model.querySelector("#silent")?.remove();
    for (const cell of all(model, ".health")) cell.textContent = "unknown";
  }
  await showInPlace();
}

// The filter is kept in the address, for bookmarks and the Back button. One search is one step back.
function onEdit({ target }) {
  const filters = address();
  if ((filters.get(target.name) ?? "") === target.value) return;
  for (const [name] of [...filters]) if (!target.form.elements[name]) filters.delete(name);
  target.value ? filters.set(target.name, target.value) : filters.delete(target.name);
  const isSearch = target.name === "q";
  history[isSearch && isTyping ? "replaceState" : "pushState"](null, "", `${location.href.split("#")[0]}#${filters}`);
  isTyping = isSearch;
  show();
}
document.addEventListener("input", onEdit);
document.addEventListener("change", onEdit);
document.addEventListener("focusout", () => (isTyping = false));
document.addEventListener("submit", (event) => {
  event.preventDefault();
  isTyping = false;
});
addEventListener("popstate", () => {
  isTyping = false;
  show();
});

// A link sets the filter, or leads to a section and leaves the filter alone.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = document.getElementById(link.hash.slice(1));
  if (link.hash.includes("=")) {
    history.pushState(null, "", link.href);
    show();
  }
  goTo(section ?? document.getElementById("filter"));
});

document.addEventListener("click", ({ target }) => {
  if (target.id !== "more") return;
  history.replaceState(null, "", `${location.href.split("#")[0]}#${address()}&all`);
  show();
  all(document, "#nodes summary")[FIRST_NODES].focus();
});

function goTo(element) {
  element?.focus({ preventScroll: true });
  element?.scrollIntoView();
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => document.hidden || refresh(), REFRESH_MS);
setModel(document.implementation.createHTMLDocument().importNode(document.body, true));
show();
if (criteria().isSet && performance.getEntriesByType("navigation")[0]?.type === "navigate") goTo(document.getElementById("filter"));
