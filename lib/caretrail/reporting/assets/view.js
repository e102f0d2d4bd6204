// The view: the search, menus, table pages and open details. It lives in the URL's fragment, and nowhere else,
// so that Reload, Back and a copied link show the same page.
//
// A control with data-view="key" edits that key. An element with data-show="key=value" is hidden otherwise.
// A link to "#id" goes to that element and keeps the view, and a link to "#key=value" changes that key.

const renderers = [];
let view = new URLSearchParams();
let lastTypedKey = null;

const listControls = () => document.querySelectorAll("[data-view]");

/** Return a key's value. For a menu, a missing or unknown value is its first option. */
function getView(key) {
  const value = view.get(key) ?? "";
  const options = [...document.querySelectorAll(`select[data-view="${key}"] option`)].map((option) => option.value);
  return !options.length || options.includes(value) ? value : options[0];
}

/** Return the fragment of the current view with `changes`. An empty value removes its key. */
function formatFragment(changes) {
  const changed = new URLSearchParams(view);
  for (const [key, value] of Object.entries(changes)) {
    if (value) changed.set(key, value);
    else changed.delete(key);
  }
  return `#${changed}`;
}

function setView(changes, { replacesEntry = false } = {}) {
  history[replacesEntry ? "replaceState" : "pushState"](null, "", formatFragment(changes));
  lastTypedKey = null;
  renderPage();
}

/** Register a function that is called whenever the view changes or a dataset arrives. */
function addRenderer(render) {
  renderers.push(render);
}

function renderPrintNote() {
  const filters = new Set();
  for (const control of listControls()) {
    if (control.value && !control.closest("[hidden]")) filters.add(`${control.dataset.label}: ${control.selectedOptions?.[0].text ?? `“${control.value}”`}`);
  }
  document.getElementById("print-note").textContent = filters.size ? `This printout is filtered. ${[...filters].join("; ")}.` : "";
}

function renderPage() {
  const fragment = location.hash.slice(1);
  view = new URLSearchParams(fragment && !fragment.includes("=") ? { section: fragment } : fragment);
  const focusedId = document.activeElement.id;
  for (const control of listControls()) {
    const value = getView(control.dataset.view);
    if (control.value !== value) control.value = value;
  }
  for (const element of document.querySelectorAll("[data-show]")) {
    element.hidden = [...new URLSearchParams(element.dataset.show)].some(([key, value]) => getView(key) !== value);
  }
  for (const render of renderers) render();
  renderPrintNote();
  // Rendering replaces elements. The replacement of a focused one has the same id.
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
}

function scrollToSection() {
  const section = document.getElementById(getView("section"));
  section?.scrollIntoView();
  section?.querySelector("h2")?.focus({ preventScroll: true });
}

/** Return the changes that reset every table to its first page, or only those of subpages. */
function resetPages(onlySubpages = false) {
  const isOnMainPage = (key) => document.querySelector(`#report [id="${CSS.escape(key.replace(/page$/, "rows"))}"]`);
  const keys = [...view.keys()].filter((key) => key.endsWith("-page") && !(onlySubpages && isOnMainPage(key)));
  return Object.fromEntries(keys.map((key) => [key, ""]));
}

const listLinks = (href) => [...document.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href && !link.closest("[hidden]"));

function handleInput({ target }) {
  const key = target.dataset.view;
  if (!key) return;
  const dependents = Object.fromEntries(target.dataset.resets.split(" ").map((name) => [name, ""]));
  // One history entry covers a run of keystrokes.
  setView({ ...resetPages(), ...dependents, [key]: target.value }, { replacesEntry: key === lastTypedKey });
  if (target.matches("input")) lastTypedKey = key;
}

function handleLinkClick(event) {
  const fragment = event.target.closest('a[href^="#"]')?.getAttribute("href").slice(1);
  if (!fragment || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (fragment === "top") return scrollTo(0, 0); // the section may select a subpage, so it stays
  const changes = fragment.includes("=") ? Object.fromEntries(new URLSearchParams(fragment)) : { section: fragment };
  // Back returns the focus to this link.
  const linkIndex = listLinks(`#${fragment}`).indexOf(event.target.closest("a"));
  history.replaceState({ href: `#${fragment}`, linkIndex }, "");
  // The tables of another subpage start at their first page.
  setView({ ...(fragment.includes("=") ? resetPages(true) : {}), ...changes });
  if (changes.section) scrollToSection();
}

function startPage() {
  document.addEventListener("input", handleInput);
  document.addEventListener("click", handleLinkClick);
  addEventListener("popstate", ({ state }) => {
    lastTypedKey = null;
    renderPage();
    if (state) listLinks(state.href)[state.linkIndex]?.focus({ preventScroll: true });
  });
  renderPage();
  // After Reload and Back, the browser restores the scroll position itself.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") scrollToSection();
}
