// The main page's tables. Each function takes the selected stratum, and filters its rows by the search.

const MIN_CENTRAL_SHARE = 0.2; // Figures 2 and 3 of the paper show the clusters with this share of a disease

const describeEmptyTable = (noun, reason) => (queryTerms.length ? `No ${noun} matches the search.` : reason);

function createStepSection(stratum) {
  const steps = getDataset("steps").filter((step) => step.stratum === stratum.stratum && step.survives === "True");
  return createPagedTable({
    name: "steps",
    columns: [
      { title: "Step", className: "wide", cell: (step) => [createDiseaseLink(step.exposure), createArrow("→"), createDiseaseLink(step.outcome)] },
      defineNumberColumn("Events", (step) => step.events),
      steps.some((step) => step.gap) && defineNumberColumn("Median gap", (step) => step.gap),
      defineNumberColumn("Adjusted ratio (95% CI)", (step) => createElement("b", {}, formatRatio(step))),
      defineNumberColumn("By age and sex (95% CI)", (step) => formatInterval(step.age_sex_rr, step.age_sex_lower, step.age_sex_upper)),
      defineNumberColumn("Crude ratio", (step) => step.crude_rr),
      defineNumberColumn("q", (step) => step.log10_q),
    ],
    rows: steps.filter((step) => matchesAllTerms([step.exposure, step.outcome])),
    totalCount: steps.length,
    pageSize: 10,
    empty: describeEmptyTable("surviving step", "No step with enough events to list survives adjustment."),
  });
}

function createTrajectorySection(stratum) {
  const isSupportedOnly = getView("support") === "supported";
  const trajectories = isSupportedOnly ? getRowsWithCodes(`supported-${stratum.slug}`) : listTrajectories(stratum.slug);
  const noun = isSupportedOnly ? "supported trajectory" : "trajectory";
  return createTrajectoryTable(stratum, {
    name: "trajectories",
    rows: trajectories.filter((row) => matchesAllTerms(row.codes)),
    totalCount: trajectories.length,
    empty: describeEmptyTable(noun, `No ${noun} has enough patients to list.`),
  });
}

/** Test whether the searched diseases make up enough of the cluster's steps. */
function isCentralMatch(cluster) {
  const counts = cluster.counts.split(" ").map(Number);
  const sumCounts = (values) => values.reduce((sum, count) => sum + count, 0);
  return sumCounts(counts.filter((_, index) => matchesAnyTerm(cluster.codes[index]))) >= MIN_CENTRAL_SHARE * sumCounts(counts);
}

function createClusterSection(stratum) {
  const clusters = getRowsWithCodes(`clusters-${stratum.slug}`);
  const matches = clusters.filter((cluster) => matchesAllTerms(cluster.codes));
  return createClusterTable(stratum, {
    name: "clusters",
    rows: queryTerms.length ? [...matches.filter(isCentralMatch), ...matches.filter((cluster) => !isCentralMatch(cluster))] : matches,
    totalCount: clusters.length,
    empty: describeEmptyTable("cluster", "No trajectory was common enough to cluster."),
  });
}

/** Put a pair's diseases in their preferred order, and add its steps in both orders. */
function orientPair(stratum, pair) {
  const direction = pair.adjusted_direction || pair.direction;
  const sides = [[pair.code_a, pair.a_first], [pair.code_b, pair.b_first]];
  const [[first, forwardCount], [second, reverseCount]] = direction === "b_first" ? sides.reverse() : sides;
  const steps = [findStep(stratum, first, second), findStep(stratum, second, first)];
  const verdict = steps.find((step) => step?.verdict)?.verdict ?? "";
  return { ...pair, first, second, forwardCount, reverseCount, steps, verdict, isDirected: direction !== "none" };
}

const listOrientedPairs = memoize((stratum) => getDataset(`pairs-${stratum.slug}`).map((pair) => orientPair(stratum, pair)));

function createPairSection(stratum) {
  const pairs = listOrientedPairs(stratum);
  const isAdjusted = pairs.some((pair) => pair.verdict);
  const verdict = getView("verdict");
  const createLabel = (pair) =>
    [createDiseaseLink(pair.first), createArrow(pair.isDirected ? "→" : "↔"), createDiseaseLink(pair.second), pair.association === "apart" && createElement("i", {}, " (less often together than expected)")];
  const createRatios = (pair) =>
    pair.steps.map((step, index) => createElement("div", { className: index ? "code" : "" }, step ? formatRatio(step) : "–"));
  return createPagedTable({
    name: "pairs",
    columns: [
      { title: "Pair", className: "wide", cell: createLabel },
      defineNumberColumn("Patients", (pair) => pair.patients),
      defineNumberColumn("In this order", (pair) => pair.forwardCount),
      defineNumberColumn("In reverse", (pair) => pair.reverseCount),
      defineNumberColumn("Odds ratio (95% CI)", (pair) => formatInterval(pair.odds_ratio, pair.odds_ratio_lower, pair.odds_ratio_upper)),
      defineNumberColumn("p", (pair) => pair.log10_p),
      isAdjusted && defineNumberColumn("Adjusted ratio; in reverse", createRatios),
      isAdjusted && { title: "After adjustment", cell: (pair) => createTag(pair.verdict) },
    ],
    rows: pairs.filter((pair) => matchesAllTerms([pair.first, pair.second]) && (!verdict || pair.verdict === verdict)),
    totalCount: pairs.length,
    pageSize: 10,
    empty: verdict ? "No significant pair matches the search and menu." : describeEmptyTable("significant pair", "No pair is significant."),
  });
}

function createPrevalenceSection(selectedStratum) {
  const rows = getDataset("prevalence");
  const codes = [...new Set([...rows.filter((row) => row.stratum === selectedStratum.stratum), ...rows].map((row) => row.code))];
  return createPagedTable({
    name: "prevalence",
    columns: [
      { title: "Disease", className: "wide", cell: createDiseaseLink },
      ...listComparedStrata().map((stratum) => defineNumberColumn(stratum.title, (code) => formatPrevalence(findPrevalence(stratum, code)))),
    ],
    rows: codes.filter((code) => !queryTerms.length || matchesAnyTerm(code)),
    totalCount: codes.length,
    pageSize: 10,
    empty: describeEmptyTable("disease", "No disease has enough patients to list."),
  });
}

const formatPrevalence = (row) => (row ? `${row.patients} (${row.percent})` : getDataset("redaction-text"));

function createCharacteristicSection() {
  const rows = getDataset("characteristics");
  const findValue = (stratum, title) => rows.find((row) => row.stratum === stratum.stratum && row.characteristic === title)?.value;
  return createPagedTable({
    name: "characteristics",
    columns: [
      { title: "Characteristic", className: "wide", cell: (title) => title },
      ...listComparedStrata().map((stratum) => defineNumberColumn(stratum.title, (title) => findValue(stratum, title) ?? "–")),
    ],
    rows: [...new Set(rows.map((row) => row.characteristic))],
    pageSize: 50,
  });
}
