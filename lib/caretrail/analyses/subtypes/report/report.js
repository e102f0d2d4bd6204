// The table of subtypes. Its search matches phrases, since word by word "no tremor" would match "tremor, no rigidity".

const splitPhrases = (text) => text.toLowerCase().replaceAll(":", "").split(",").map((phrase) => phrase.trim().replace(/\s+/g, " ")).filter(Boolean);
const isNegated = (phrase) => /^no( |$)/.test(phrase);

/** Test whether `term` starts at a word of `phrase`. "tremor" does not match "no tremor", nor "male" "female". */
const matchesPhrase = (phrase, term) => ` ${phrase}`.includes(` ${term}`) && (!isNegated(phrase) || isNegated(term));

/** Return the table's columns for the numeric column that the view selects, or by default the first. */
function listStatisticColumns(statistics) {
  if (!statistics.length) return [];
  const name = getView("column") || statistics[0].column;
  const bySubtype = new Map(statistics.filter((row) => row.column === name && row.subtype).map((row) => [row.subtype, row]));
  const createColumn = (title, formatCell) => ({
    title,
    className: "n",
    cell: ({ subtype }) => subtype && (bySubtype.has(subtype) ? formatCell(bySubtype.get(subtype)) : "withheld"),
  });
  return [createColumn(`Median ${name}`, (row) => row.median), createColumn("Quartiles", (row) => `${row.q1} to ${row.q3}`), createColumn("SD", (row) => row.sd)];
}

function createSubtypeTable() {
  const { subtypes, statistics } = getDataset("subtypes");
  const terms = splitPhrases(getView("search"));
  const matchesRow = (row) => terms.every((term) => splitPhrases(`${row.subtype},${row.description}`).some((phrase) => matchesPhrase(phrase, term)));
  const columns = [
    { title: "Subtype", cell: (row) => row.subtype },
    { title: "Description", className: "wide", cell: (row) => [row.description, row.rare === "True" && createElement("span", { className: "code" }, " · rare")] },
    { title: "Patients", className: "n", cell: (row) => row.patients },
    { title: "Share", className: "n", cell: (row) => row.share },
    ...listStatisticColumns(statistics),
  ];
  const rows = subtypes.filter(matchesRow);
  document.getElementById("matches").textContent = terms.length ? `Matching subtypes: ${formatInteger(rows.length)}` : "";
  return createPagedTable({ name: "subtypes", columns, rows, totalCount: subtypes.length, pageSize: 25, empty: "No listed subtype matches." });
}

addRenderer(() => renderInto("subtype-list", createSubtypeTable));
