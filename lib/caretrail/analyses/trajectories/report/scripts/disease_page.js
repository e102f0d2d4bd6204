// The page of one disease: its prevalence and mortality, what precedes and follows it, and its trajectories and clusters.

function createDiseaseSummary(code) {
  const rows = listComparedStrata().map((stratum) => ({ title: stratum.title, prevalence: findPrevalence(stratum, code) }));
  const hasValue = (name) => rows.some(({ prevalence }) => prevalence?.[name]);
  const defineMortalityColumn = (title, formatCell) => defineNumberColumn(title, ({ prevalence }) => (prevalence ? formatCell(prevalence) : "withheld"));
  return [
    createPagedTable({
      name: "disease-summary",
      columns: [
        { title: "Stratum", cell: (row) => row.title },
        defineNumberColumn("Patients (share of the cohort)", (row) => formatPrevalence(row.prevalence)),
        hasValue("deaths") && defineMortalityColumn("Deaths after diagnosis", (row) => row.deaths),
        hasValue("deaths") && defineMortalityColumn("Per 1,000 years", (row) => row.deaths_per_1000_years),
        hasValue("smr_lower") && defineMortalityColumn("SMR (95% CI)", (row) => formatInterval(row.smr, row.smr_lower, row.smr_upper)),
      ],
      rows,
      pageSize: rows.length,
    }),
    hasValue("smr_lower") && createNote("The SMR compares deaths with those of everyone registered of the same age and sex."),
  ];
}

/** List the diseases at the `otherEnd` of the steps whose `ownEnd` is `code`, with the strata side by side. */
function createNeighbourTable(name, code, ownEnd, otherEnd) {
  const strata = listComparedStrata();
  const steps = getDataset("steps").filter((step) => step[ownEnd] === code && strata.some(({ stratum }) => stratum === step.stratum));
  const defineColumns = (stratum) => {
    const defineColumn = (title, createCell) => ({
      ...defineNumberColumn(title, (otherCode) => {
        const step = steps.find((row) => row.stratum === stratum.stratum && row[otherEnd] === otherCode);
        return step ? createCell(step) : "–";
      }),
      group: stratum.title,
    });
    const createRatio = (step) =>
      step.survives === "True" ? [createElement("b", {}, formatRatio(step)), createElement("div", {}, createTag("survives"))] : createMutedText(formatRatio(step));
    return [defineColumn("Events", (step) => step.events), defineColumn("Median gap", (step) => step.gap || "–"), defineColumn("Adjusted ratio (95% CI)", createRatio)];
  };
  return createPagedTable({
    name,
    columns: [{ title: otherEnd === "exposure" ? "Earlier disease" : "Later disease", className: "wide", cell: createDiseaseLink }, ...strata.flatMap(defineColumns)],
    rows: [...new Set(steps.map((step) => step[otherEnd]))],
    pageSize: 8,
    empty: "No such step survives adjustment or belongs to a significant pair.",
  });
}

function createDiseasePage(stratum) {
  const code = getView("disease");
  const disease = getDisease(code);
  document.getElementById("disease-title").textContent = disease ? formatName(disease.name, code) : code;
  if (!disease) return createNote("This disease is not in the cohort, or has too few patients to report.");
  const createHeading = (text) => createElement("h3", {}, text);
  const includesDisease = (row) => row.codes.includes(code);
  return [
    disease.section !== code && createNote(`${disease.chapterName}: ${formatName(disease.sectionName, disease.section)}`),
    createWhenLoaded(() => createDiseaseSummary(code)),
    createHeading("What comes before"),
    createWhenLoaded(() => createNeighbourTable("before", code, "outcome", "exposure")),
    createHeading("What comes after"),
    createWhenLoaded(() => createNeighbourTable("after", code, "exposure", "outcome")),
    createNote("These are the steps that survive adjustment in any stratum, and then those of the paper's significant pairs. A grey ratio does not survive in that stratum, usually for lack of events, which does not show a difference between strata. Events are first diagnoses of the later disease after the earlier one. A dash means too few to report."),
    createHeading(`Trajectories: ${stratum.title}`),
    createOtherStrataNote(stratum),
    createWhenLoaded(() => createTrajectoryTable(stratum, { name: "disease-trajectories", rows: listTrajectories(stratum.slug).filter(includesDisease), pageSize: 8 })),
    createHeading(`Clusters: ${stratum.title}`),
    createWhenLoaded(() => createClusterTable(stratum, { name: "disease-clusters", rows: getRowsWithCodes(`clusters-${stratum.slug}`).filter(includesDisease), pageSize: 8 })),
  ];
}
