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
const partitionsOf = (card) => card.offers[0]?.partitions ?? [];
const searchable = (text) => text.toLowerCase().replace(/powered\s+down/, "powered_down");

// What the filter searches is gathered once, as that is slow on a large cluster.
// A node has a card for each way in which its partitions find it.
function setModel(body) {
  model = body;
  const textOf = (card, selector) => all(card, selector).map((part) => part.textContent).join(" ");
  nodes = all(model, "#nodes li").map((element) => {
    const cards = Array.from(element.children, (card) => ({
      element: card,
      text: `${textOf(card, "b, em")} ${element.dataset.state ?? ""}`.toLowerCase(),
      reason: searchable(textOf(card, ".of-X")),
      offers: JSON.parse(card.dataset.offers),
    }));
    return { element, cards, partitions: cards.flatMap(partitionsOf) };
  });
  const options = (name) => all(model, `[name=${name}] option`).slice(1);
  stateWords = new Map(options("state").map(({ text, value }) => [text.replace(" ", "_"), value]));
  typeWords = new Set(options("type").flatMap(({ value }) => [value.toLowerCase(), ...value.toLowerCase().split(/[_/ -]/)]));
}

// "h100 free" is a free H100, not a node that is called h100-1 and has something else free.
function criteria() {
  const { q = "", type, partition, state = "", free } = Object.fromEntries(address());
  const typed = searchable(q).match(/[^\s,]+/g) ?? [];
  return {
    isSet: Boolean(type || partition || state || free || typed.length),
    isChosen: (name) => (partition ? name === partition : typed.includes(name.toLowerCase())),
    // `partitions` are those that a typed word may match.
    matches(offer, { text, reason }, partitions) {
      if (type && offer.type !== type) return false;
      if (partition && offer.partitions && !partitions.includes(partition)) return false;
      if (free > 0 && (offer.free < free || !(offer.device || type))) return false;
      // In "planned maintenance", the first word is no state. So words that are together in a reason match as text.
      const inReason = typed.filter((word) => reason.includes(word));
      const words = inReason.length >= Math.min(2, typed.length) ? typed.filter((word) => !inReason.includes(word)) : typed;
      const name = offer.type.toLowerCase();
      const everything = `${name} ${text} ${partitions.join(" ").toLowerCase()}`;
      const has = (word) =>
        stateWords.has(word)
          ? offer.states.includes(stateWords.get(word))
          : (typeWords.has(word) && name !== "untyped" ? name : everything).includes(word);
      return [...state].every((letter) => offer.states.includes(letter)) && words.every(has);
    },
  };
}

function filter() {
  if (!nodes.length) return;
  const { isSet, isChosen, matches } = criteria();
  const rows = new Set();
  const limit = address().has("all") ? Infinity : FIRST_NODES;
  let shown = 0;
  for (const { element, cards, partitions } of nodes) {
    const chosen = cards.find((card) => partitionsOf(card).some(isChosen)) ?? cards[0];
    const isFound = chosen.offers.some((offer) => matches(offer, chosen, partitions));
    element.hidden = !isFound || ++shown > limit;
    for (const card of isFound ? cards : []) {
      card.element.hidden = card !== chosen;
      for (const offer of card.offers) {
        for (const name of offer.partitions ?? [""]) {
          if (matches(offer, card, [name])) rows.add(name).add(`${name}\n${offer.type}`);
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
  const isSearch = target.matches("input");
  history[isSearch && isTyping ? "replaceState" : "pushState"](null, "", `${location.href.split("#")[0]}#${filters}`);
  isTyping = isSearch;
  show();
}
document.addEventListener("input", onEdit);
document.addEventListener("change", (event) => {
  onEdit(event);
  isTyping = false;
});
document.addEventListener("focusout", () => (isTyping = false));
document.addEventListener("submit", (event) => event.preventDefault());
addEventListener("popstate", () => {
  isTyping = false;
  show();
});

// A link sets the filter, or leads to a section and leaves the filter alone. Either is one step back.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = document.getElementById(link.hash.slice(1));
  history.pushState(null, "", link.hash.includes("=") ? link.href : location.href);
  show();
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
