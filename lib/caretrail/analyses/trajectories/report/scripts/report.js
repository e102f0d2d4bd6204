// Render the main page or a subpage, for the view's stratum and search.

const MAIN_TITLE = document.title;
const MAX_LINKED_MATCHES = 4;
const SECTION_BUILDERS = {
  "step-table": createStepSection,
  "trajectory-table": createTrajectorySection,
  "cluster-table": createClusterSection,
  "pair-table": createPairSection,
  "prevalence-table": createPrevalenceSection,
  "characteristic-table": createCharacteristicSection,
};
const SUBPAGE_BUILDERS = { disease: createDiseasePage, cluster: createClusterPage };

// The subcodes' titles may be in a file that has not loaded, or is absent. The search then uses the categories' own.
const getDiseaseSearch = memoize((terms) => createDiseaseSearch(Object.fromEntries(getDiseasesByCode()), terms));

function createMatchList() {
  if (queryTerms.some((term) => !term.size)) return "No disease in this report matches. Try its title or its code.";
  const codes = [...new Set(queryTerms.flatMap((term) => [...term]))];
  const links = codes.slice(0, MAX_LINKED_MATCHES).map((code, index) => [index > 0 && "; ", createDiseaseLink(code)]);
  return ["Showing ", links, codes.length > MAX_LINKED_MATCHES && `; and ${codes.length - MAX_LINKED_MATCHES} more`];
}

addRenderer(() => {
  const query = getView("search").trim();
  queryTerms = query && requestDataset("diseases") ? getDiseaseSearch(requestDataset("search-terms"))(query) : [];
  document.getElementById("matches").replaceChildren(...(queryTerms.length ? [createElement("span", {}, createMatchList())] : []));

  const subpage = Object.keys(SUBPAGE_BUILDERS).find((name) => getView("section") === name && getView(name));
  for (const id of ["report", ...Object.keys(SUBPAGE_BUILDERS)]) document.getElementById(id).hidden = id !== (subpage ?? "report");
  if (!subpage && getView("section") === "cluster") {
    // A change of stratum or search has closed the cluster's page.
    setView({ section: "clusters" }, { replacesEntry: true });
    return document.getElementById("clusters").scrollIntoView();
  }
  const builders = subpage ? { [`${subpage}-page`]: SUBPAGE_BUILDERS[subpage] } : SECTION_BUILDERS;
  for (const [id, createContent] of Object.entries(builders)) {
    renderInto(id, () => {
      const stratum = getSelectedStratum();
      if (!stratum) return createNote("Withheld, since these patients are so few.");
      const namesStratum = !subpage && getDataset("strata").length > 1 && !["prevalence-table", "characteristic-table"].includes(id);
      return [namesStratum && createElement("h3", {}, stratum.title), namesStratum && queryTerms.length > 0 && createOtherStrataNote(stratum), createContent(stratum)];
    });
  }
  document.title = subpage ? `${document.getElementById(`${subpage}-title`).textContent} · ${MAIN_TITLE}` : MAIN_TITLE;
});

// Enter opens the page of a search's only disease, and otherwise goes to the first filtered table.
document.getElementById("search").addEventListener("keydown", (event) => {
  const links = document.querySelectorAll("#matches a");
  if (event.key === "Enter" && links.length) (links.length === 1 ? links[0] : document.querySelector('.bar a[href="#steps"]')).click();
});
