// Datasets, which page_content.py either embeds in the page or writes to data/NAME.js.

const datasets = new Map();
const requestStates = new Map(); // "loading" or "missing", by name

class DatasetUnavailable extends Error {}

/** Convert each table, which is encoded by column, to a list of rows. */
function decodeTables(value) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  if (!value.$columns) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, decodeTables(item)]));
  const columns = Object.entries(value.$columns);
  return columns[0][1].map((_, index) => {
    const row = {};
    for (const [name, cells] of columns) row[name] = cells[index];
    return row;
  });
}

function addDataset(name, value) {
  datasets.set(name, decodeTables(value));
}

/** Return a dataset, or undefined until it has loaded. The page is rendered again when the request ends. */
function requestDataset(name) {
  if (!datasets.has(name) && !requestStates.has(name)) {
    requestStates.set(name, "loading");
    const script = createElement("script", { src: `data/${encodeURIComponent(name)}.js` });
    script.onload = script.onerror = () => {
      if (datasets.has(name)) requestStates.delete(name);
      else requestStates.set(name, "missing");
      renderPage();
      document.body.ariaBusy = [...requestStates.values()].includes("loading");
    };
    document.body.ariaBusy = true;
    document.head.append(script);
  }
  return datasets.get(name);
}

/** Return a dataset. Call it within `createWhenLoaded`, which handles one that has not loaded. */
function getDataset(name) {
  const dataset = requestDataset(name);
  if (dataset === undefined) throw new DatasetUnavailable(name);
  return dataset;
}

/** Return the result of `createContent`, or a note if it needs a dataset that is loading or missing. */
function createWhenLoaded(createContent) {
  try {
    return createContent();
  } catch (error) {
    if (!(error instanceof DatasetUnavailable)) throw error;
    const isMissing = requestStates.get(error.message) === "missing";
    const text = isMissing ? `These details are in data/${error.message}.js, which is not beside this page. Ask for the whole report directory.` : "Loading…";
    return createElement("p", { className: "note unavailable" }, text);
  }
}

const staticContents = new Map();

/** Fill an element, or that with this id, from `createContent`. Without its datasets, it keeps the content of the HTML. */
function renderInto(target, createContent) {
  const container = typeof target === "string" ? document.getElementById(target) : target;
  if (!container) return;
  if (!staticContents.has(container)) staticContents.set(container, [...container.children]);
  const content = createWhenLoaded(createContent);
  const staticContent = content?.classList?.contains("unavailable") ? staticContents.get(container) : [];
  container.replaceChildren(createElement("div", {}, content, staticContent));
}
