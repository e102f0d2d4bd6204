// Paginated tables. Only the current page is in the DOM, so rendering time does not depend on the row count.

/** Create an element. String children become text nodes, never markup; null, undefined and false are skipped. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

const formatInteger = (number) => number.toLocaleString("en-US");

/** Convert to lower case without accents, with a space before each word. */
const normalizeWords = (text) => ` ${text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ").trim()}`;

/** Return a function that tests whether each word of the view's search starts a word of a text. */
function createWordMatcher() {
  const words = normalizeWords(getView("search")).split(" ").filter(Boolean);
  return (text) => {
    const normalized = words.length ? normalizeWords(text) : "";
    return words.every((word) => normalized.includes(` ${word}`));
  };
}

function createPager(name, pageIndex, pageCount, rangeText) {
  const createButton = (label, targetIndex) => {
    // A disabled button would lose the focus.
    const isDisabled = targetIndex < 0 || targetIndex >= pageCount;
    const onclick = () => isDisabled || setView({ [`${name}-page`]: targetIndex && targetIndex + 1 });
    return createElement("button", { id: `${name}-${label.toLowerCase()}`, ariaDisabled: isDisabled, onclick }, label);
  };
  const buttons = pageCount > 1 && [createButton("Previous", pageIndex - 1), createButton("Next", pageIndex + 1)];
  return createElement("div", { className: "pager" }, createElement("span", { className: "note" }, rangeText), buttons);
}

function createGroupHeadings(columns) {
  const cells = [];
  for (const { group = "" } of columns) {
    if (cells.at(-1)?.textContent === group) cells.at(-1).colSpan++;
    else cells.push(createElement(group ? "th" : "td", { className: "group" }, group));
  }
  return columns.some((column) => column.group) && createElement("tr", {}, cells);
}

/**
 * Create a table with `pageSize` rows at a time, or the message `empty` if there are no rows.
 * The view's key `${name}-page` has the page number. `totalCount` is the number of rows before filtering.
 * `columns` are {title, cell(row), className}, where `className` is "n" for numbers and "wide" for long text.
 * Adjacent columns with the same `group` get it as a heading. A falsy column is skipped.
 */
function createPagedTable({ name, columns, rows, totalCount = rows.length, pageSize, empty = "None." }) {
  if (!rows.length) return createElement("p", { className: "note" }, empty);
  const pageCount = Math.ceil(rows.length / pageSize);
  const pageIndex = Math.min(Math.max(parseInt(getView(`${name}-page`)) || 1, 1), pageCount) - 1;
  const start = pageIndex * pageSize;
  const pageRows = rows.slice(start, start + pageSize);
  const createRow = (tag, getContent) =>
    createElement("tr", {}, columns.filter(Boolean).map((column) => createElement(tag, { className: column.className ?? "" }, getContent(column))));
  const head = createElement("thead", {}, createGroupHeadings(columns.filter(Boolean)), createRow("th", (column) => column.title));
  const body = createElement("tbody", {}, pageRows.map((row) => createRow("td", (column) => column.cell(row))));
  const filterText = rows.length < totalCount ? `, filtered from ${formatInteger(totalCount)}` : "";
  const rangeText = `Rows ${formatInteger(start + 1)}–${formatInteger(start + pageRows.length)} of ${formatInteger(rows.length)}${filterText}`;
  return [
    createElement("div", { id: `${name}-rows`, className: "scroll", tabIndex: 0 }, createElement("table", {}, head, body)),
    (pageCount > 1 || filterText !== "") && createPager(name, pageIndex, pageCount, rangeText),
  ];
}

/** Create the table that `render_table` declared under `name`. */
function createDeclaredTable(name) {
  const { columns, rows, filters, isSearchable, pageSize } = getDataset(name);
  const activeFilters = Object.entries(filters).map(([key, cells]) => [getView(key), cells]).filter(([value]) => value);
  const matchesSearch = createWordMatcher();
  return createPagedTable({
    name,
    columns: columns.map(([title, className], index) => ({ title, className, cell: (row) => row[index] })),
    rows: rows.filter((row, index) => activeFilters.every(([value, cells]) => cells[index] === value) && (!isSearchable || matchesSearch(row.join(" ")))),
    totalCount: rows.length,
    pageSize,
    empty: "No row matches the search and menus.",
  });
}

addRenderer(() => {
  for (const container of document.querySelectorAll("[data-table]")) {
    renderInto(container, () => createDeclaredTable(container.dataset.table));
  }
});
