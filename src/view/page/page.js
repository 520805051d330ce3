const REFRESH_MS = 30000;
const form = document.getElementById("filter");
let nodes = [];
let rows = [];

// What the filter searches is gathered once, as reading it from the page is slow on a large cluster.
function index() {
  const texts = (element, selector) => Array.from(element.querySelectorAll(selector), (part) => part.textContent);
  nodes = Array.from(document.querySelectorAll("#nodes li"), (element) => ({
    element,
    text: [element.title, ...texts(element, "h3, small")].join(" ").toLowerCase(),
    states: texts(element, "i").join(""),
  }));
  rows = Array.from(document.querySelectorAll("#summary tbody tr"), (element) => ({
    element,
    text: texts(element, "td:nth-child(-n+2)").join(" ").toLowerCase(),
    states: element.dataset.states,
  }));
}

function filter() {
  const words = form.q.value.toLowerCase().split(/\s+/);
  const state = form.state.value;
  // Hiding thousands of elements one by one takes Chromium many seconds, so the list is refilled.
  const show = (entries, selector) => {
    const matching = entries.filter(({ text, states }) => states.includes(state) && words.every((word) => text.includes(word)));
    const list = document.querySelector(selector);
    if (list && (matching.length < entries.length || list.childElementCount < entries.length)) {
      list.replaceChildren();
      for (const { element } of matching) list.append(element);
    }
    return matching.length;
  };
  show(rows, "#summary tbody");
  const shown = show(nodes, "#nodes");
  const counter = document.getElementById("shown");
  if (counter) counter.textContent = shown === nodes.length ? shown : `${shown} of ${nodes.length}`;
}

// The filter is kept in the address, so that a view can be bookmarked.
function readAddress() {
  const saved = new URLSearchParams(location.hash.slice(1));
  form.q.value = saved.get("q") ?? "";
  form.state.value = saved.get("state") ?? "";
  filter();
}

function writeAddress() {
  filter();
  history.replaceState(null, "", `${location.href.split("#")[0]}#${new URLSearchParams(new FormData(form))}`);
}

async function refresh() {
  const lost = document.getElementById("lost");
  try {
    const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(REFRESH_MS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    if (!response.ok || !fresh) throw new Error(response.statusText);
    document.querySelector("main").replaceWith(fresh);
    lost.hidden = true;
    index();
    filter();
  } catch {
    lost.hidden = false;
  }
}

form.hidden = false;
form.addEventListener("submit", (event) => event.preventDefault());
form.q.addEventListener("input", writeAddress);
form.state.addEventListener("change", writeAddress);
addEventListener("hashchange", readAddress);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(() => document.hidden || refresh(), REFRESH_MS);
index();
readAddress();
