// Labels, links and columns that the report's sections and subpages share. page_data.py builds the datasets.
// Every value in them is released text, which is shown unchanged.

const VERDICT_CLASSES = { survives: "positive", supported: "positive", raised: "positive", stable: "positive", explained: "negative", unstable: "negative" };

/** Return a function that calls `compute` once for each key, unless it throws. */
function memoize(compute) {
  const results = new Map();
  return (key) => {
    if (!results.has(key)) results.set(key, compute(key));
    return results.get(key);
  };
}

const listDiseases = memoize(() =>
  getDataset("diseases").map(([code, name, section, sectionName, chapterName, colour]) => ({ code, name, section, sectionName, chapterName, colour })));
const getDiseasesByCode = memoize(() => new Map(listDiseases().map((disease) => [disease.code, disease])));
const getDisease = (code) => getDiseasesByCode().get(code);
const decodeCodes = (indices) => indices.split(" ").map((index) => listDiseases()[index].code);
/** Return a dataset of trajectories or clusters, with `codes` as a list. */
const getRowsWithCodes = memoize((name) => getDataset(name).map((row) => ({ ...row, codes: decodeCodes(row.codes) })));
const listTrajectories = memoize((slug) => [...getRowsWithCodes(`supported-${slug}`), ...getRowsWithCodes(`unsupported-${slug}`)]);
const getStepIndex = memoize(() => new Map(getDataset("steps").map((step) => [JSON.stringify([step.stratum, step.exposure, step.outcome]), step])));
const findStep = (stratum, exposure, outcome) => getStepIndex().get(JSON.stringify([stratum.stratum, exposure, outcome]));
const getPrevalenceIndex = memoize(() => new Map(getDataset("prevalence").map((row) => [JSON.stringify([row.stratum, row.code]), row])));
const findPrevalence = (stratum, code) => getPrevalenceIndex().get(JSON.stringify([stratum.stratum, code]));

function getSelectedStratum() {
  const strata = getDataset("strata");
  return strata.find((stratum) => stratum.slug === getView("stratum")) ?? strata[0];
}

/** Return the strata that are shown side by side with the selected one, such as men and women. */
const listComparedStrata = () => getDataset("strata").filter((stratum) => stratum.group === getSelectedStratum().group);

/** The set of matching codes for each term of the search. */
let queryTerms = [];
const matchesAnyTerm = (code) => queryTerms.some((term) => term.has(code));
const matchesAllTerms = (codes) => queryTerms.every((term) => codes.some((code) => term.has(code)));

const createNote = (...content) => createElement("p", { className: "note" }, content);
const createMutedText = (text) => createElement("span", { className: "code" }, text);
const createArrow = (text) => [" ", createElement("span", { className: "gap" }, text), " "];
const createTag = (verdict) => verdict !== "" && createElement("span", { className: `tag ${VERDICT_CLASSES[verdict] ?? ""}` }, verdict.replace("explained", "explained away"));
const createLink = (changes, ...content) => createElement("a", { href: `#${new URLSearchParams(changes)}` }, content);
const formatName = (name, code) => (name === code ? name : `${name} (${code})`);
const formatInterval = (value, lower, upper) => ([value, lower].includes("withheld") || lower === "" ? value || "–" : `${value} (${lower}–${upper})`);
const formatRatio = (step) => formatInterval(step.rr, step.lower, step.upper);
const defineNumberColumn = (title, cell) => ({ title, className: "n", cell });

function createDiseaseLink(code) {
  const { name, colour, chapterName } = getDisease(code);
  const marker = createElement("span", { ariaHidden: true, title: chapterName, style: `color:${colour}` }, "●\u00a0");
  const link = createLink({ section: "disease", disease: code, search: "" }, createElement(matchesAnyTerm(code) ? "mark" : "span", {}, name));
  return [marker, link, name !== code && createMutedText(`\u00a0(${code})`)];
}

/** Link to the same view in the strata that are compared with `stratum`. */
function createOtherStrataNote(stratum) {
  const others = listComparedStrata().filter((other) => other !== stratum);
  return others.length > 0 && createNote("Also see: ", others.map((other, index) => [index > 0 && ", ", createLink({ stratum: other.slug }, other.title)]));
}

const createClusterLink = (stratum, number) =>
  number !== "" && createLink({ section: "cluster", stratum: stratum.slug, cluster: number }, `Cluster\u00a0${number}`);

/** Create a table of trajectories. `options` are those of `createPagedTable`. */
function createTrajectoryTable(stratum, options, { showsSubcluster = false } = {}) {
  const hasValue = (name) => options.rows.some((row) => row[name] !== "");
  const createSteps = ({ codes, mean_years: years }) =>
    codes.map((code, index) => [index > 0 && createArrow(`→ ${years.split("; ")[index - 1]} y →`), createDiseaseLink(code)]);
  const createLastStep = (row) =>
    row.last_step_raised !== "" && [formatInterval(row.last_step_rr, row.last_step_lower, row.last_step_upper), row.last_step_raised === "True" && createElement("div", {}, createTag("raised"))];
  const createMortality = (row) =>
    [row.deaths, /^\d/.test(row.deaths_per_1000_years) && createElement("div", { className: "code" }, `${row.deaths_per_1000_years} per 1,000 y`)];
  return createPagedTable({
    columns: [
      { title: "Trajectory", className: "wide", cell: createSteps },
      defineNumberColumn("Patients", (row) => row.patients),
      hasValue("supported") && { title: "Steps", cell: (row) => createTag(row.supported === "True" ? "supported" : "unsupported") },
      hasValue("last_step_raised") && defineNumberColumn("Last step's ratio (95% CI)", createLastStep),
      hasValue("deaths") && defineNumberColumn("Deaths", createMortality),
      hasValue("smr_lower") && defineNumberColumn("SMR (95% CI)", (row) => formatInterval(row.smr, row.smr_lower, row.smr_upper)),
      showsSubcluster ? defineNumberColumn("Subcluster", (row) => row.subcluster) : { title: "Cluster", cell: (row) => createClusterLink(stratum, row.cluster) },
    ],
    pageSize: 10,
    ...options,
  });
}

const createStability = (cluster) =>
  cluster.stability !== "" && [createTag(cluster.stability), " ", createMutedText(`${cluster.resampled},\u00a0${cluster.shuffled}`)];

/** Create a table of clusters. `options` are those of `createPagedTable`. */
function createClusterTable(stratum, options) {
  const createDescription = (cluster) => [
    cluster.name !== "" && createElement("div", {}, createElement("b", {}, cluster.name)),
    cluster.codes.slice(0, 3).map((code) => [createElement("span", { className: "share" }, createDiseaseLink(code)), " "]),
    cluster.codes.length > 3 && createMutedText(`and ${cluster.codes.length - 3} more`),
  ];
  return createPagedTable({
    columns: [
      { title: "Cluster", cell: (cluster) => createClusterLink(stratum, cluster.cluster) },
      { title: "Most frequent diseases", className: "wide", cell: createDescription },
      defineNumberColumn("Patients", (cluster) => cluster.patients),
      defineNumberColumn("Trajectories", (cluster) => cluster.trajectories),
      defineNumberColumn("Supported", (cluster) => cluster.supported),
      Boolean(options.rows[0]?.stability) && { title: "Stability: resampled, shuffled", cell: createStability },
    ],
    pageSize: 10,
    ...options,
  });
}
