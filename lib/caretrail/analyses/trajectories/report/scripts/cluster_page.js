// The page of one cluster: its diagram, trajectories and subclusters.

function createClusterDiagram(stratum, cluster) {
  if (!cluster.diagram_file) return createNote("This report has diagrams of only its leading clusters. In Python, result.diagram(stratum, cluster) draws any other.");
  const name = `${stratum.slug}-cluster-${cluster.cluster}`;
  const svg = getDataset(cluster.diagram_file)[name];
  const figure = createElement("div", { className: "scroll figure", tabIndex: 0 }, new DOMParser().parseFromString(svg, "image/svg+xml").documentElement);
  return [figure, createNote(createElement("a", { download: `${name}.svg`, href: `data:image/svg+xml,${encodeURIComponent(svg)}` }, "Save as SVG"))];
}

function createMemberTable(stratum, cluster) {
  const members = listTrajectories(stratum.slug).filter((row) => row.cluster === cluster.cluster);
  const rows = members.filter((row) => !queryTerms.length || row.codes.some(matchesAnyTerm));
  const isTruncated = formatInteger(members.length) !== cluster.trajectories;
  return [
    createTrajectoryTable(stratum, { name: "members", rows, totalCount: members.length, empty: "None matches the search." }, { showsSubcluster: true }),
    isTruncated && createNote(`This page lists ${formatInteger(members.length)} of its trajectories. The CSV files have all.`),
  ];
}

function createSubclusterTable(stratum, cluster) {
  const sectionNames = new Map(listDiseases().map((disease) => [disease.section, disease.sectionName]));
  const createPath = (row) => row.sections.split("\x1f").map((section, index) => [index > 0 && createArrow("→"), formatName(sectionNames.get(section), section)]);
  return createPagedTable({
    name: "subclusters",
    columns: [
      defineNumberColumn("Subcluster", (row) => row.subcluster),
      { title: "Path through sections", className: "wide", cell: createPath },
      defineNumberColumn("Trajectories", (row) => row.trajectories),
      defineNumberColumn("Patients", (row) => row.patients),
    ],
    rows: getDataset(`subclusters-${stratum.slug}`).filter((row) => row.cluster === cluster.cluster),
    pageSize: 10,
  });
}

function createClusterPage(stratum) {
  const title = document.getElementById("cluster-title");
  title.textContent = `${stratum.title}, cluster ${getView("cluster")}`;
  const cluster = getRowsWithCodes(`clusters-${stratum.slug}`).find((row) => row.cluster === getView("cluster"));
  if (!cluster) return createNote("This cluster does not exist, or has too few patients to report.");
  if (cluster.name) title.textContent += `: ${cluster.name}`;
  return [
    createElement("p", {}, `Patients: ${cluster.patients}. Trajectories: ${cluster.trajectories}, with ${cluster.supported} supported. `, createStability(cluster)),
    createNote(`Chapters, as shares of its trajectories' steps: ${cluster.chapters}.`),
    createWhenLoaded(() => createClusterDiagram(stratum, cluster)),
    createElement("h3", {}, "Trajectories, with mean years between steps"),
    createWhenLoaded(() => createMemberTable(stratum, cluster)),
    createElement("h3", {}, "Subclusters"),
    createWhenLoaded(() => createSubclusterTable(stratum, cluster)),
  ];
}
