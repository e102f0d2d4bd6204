// Search diseases by code, code range, name, alternative title, section or chapter.

/**
 * Index `diseases`, and return a function that maps a query to one Set of codes for each of its terms.
 *
 * `diseases` maps a code to {name, section, sectionName, chapterName}, and `terms` maps a code to its alternative
 * titles, one per line. Each Set is in descending order of relevance.
 */
function createDiseaseSearch(diseases, terms = {}) {
  // "a, b = c": a query for a or b also matches the other phrase. "a > b, c": a query for a also matches b and c.
  // A phrase matches a title that has its words in any order. A quoted phrase must be the whole title.
  const SYNONYM_RULES = `
    arrhythmia = dysrhythmia
    bleeding = bleed = hemorrhage
    brain = cerebral
    cervix = cervical
    disease = disorder
    heart = cardiac
    kidney = renal
    liver = hepatic
    lung = pulmonary
    sepsis = septicemia
    skin = cutaneous
    stomach = gastric
    testis = testicle = testicular
    tumor = neoplasm
    urine = urinary
    vein = venous
    womb = uterus = uterine
    af, afib, a fib > atrial fibrillation
    aki > acute kidney failure, acute renal failure
    als > amyotrophic lateral sclerosis
    aml > acute myeloid leukemia
    arrhythmia > fibrillation
    bowel > intestine, colon, rectum, rectosigmoid
    broken > fracture
    c diff > difficile
    cancer, malignancy > malignant neoplasm, malignant tumor, malignant immunoproliferative, carcinoma, sarcoma, melanoma, lymphoma, leukemia, myeloma, mesothelioma, hodgkin
    carcinoma > malignant neoplasm
    cf > cystic fibrosis
    chest infection > lower respiratory infection, acute bronchitis
    ckd > chronic kidney disease
    cll > chronic lymphocytic leukemia, chronic lymphoid leukemia
    clot, blood clot > thrombosis, embolism
    cml > chronic myeloid leukemia
    colorectal > colon, rectum, rectosigmoid
    copd > chronic obstructive pulmonary, chronic airway obstruction, chronic bronchitis, emphysema
    coronary > ischemic heart, angina pectoris
    coronary artery disease, coronary heart disease, coronary disease, cad, chd, ihd > ischemic heart disease
    dementia > alzheimer
    depression > episodic mood disorder
    dka > diabetes ketoacidosis
    dm > diabetes mellitus
    dvt > deep vein thrombosis, deep venous thrombosis
    ear infection > otitis
    erectile dysfunction > impotence
    flu > influenza
    gallstone > cholelithiasis
    gerd, gord, acid reflux > esophageal reflux
    gi > gastrointestinal
    heart attack, mi, ami > myocardial infarction
    hep > hepatitis
    hf, chf, ccf > heart failure
    high blood pressure, blood pressure, htn > hypertension
    high cholesterol, cholesterol > hypercholesterolemia
    hip, hip fracture, broken hip > fracture neck femur, fracture femur
    hiv, aids > human immunodeficiency virus
    ibd, inflammatory bowel disease > crohn, regional enteritis, ulcerative colitis
    ibs > irritable bowel
    ild > interstitial pulmonary disease, interstitial lung disease
    low blood pressure > hypotension
    lrti > lower respiratory infection
    metastasis, metastases, metastatic cancer > secondary malignant neoplasm
    mnd > motor neuron disease
    ms > multiple sclerosis
    oa, osteoarthritis, arthritis > osteoarthritis, osteoarthrosis, arthrosis, polyarthrosis, coxarthrosis, gonarthrosis
    overactive thyroid > hyperthyroidism, thyrotoxicosis
    overdose > poisoning
    pad, pvd > peripheral vascular disease
    pcos > polycystic ovary
    pe > pulmonary embolism
    peripheral neuropathy > polyneuropathy
    pmr > polymyalgia rheumatica
    ra > rheumatoid arthritis
    regurgitation > insufficiency
    shingles > zoster
    slipped disc > intervertebral disc displacement
    smoking, smoker > tobacco use, nicotine dependence
    stone > calculus
    stroke, cva > cerebral infarction, intracerebral hemorrhage, "occlusion of cerebral arteries", acute ill defined cerebrovascular, stroke
    stemi, nstemi > "acute myocardial infarction"
    svt > supraventricular tachycardia
    t1dm, t1d > type 1 diabetes
    t2dm, t2d > type 2 diabetes
    tb > tuberculosis
    tia, mini stroke > transient cerebral ischemia
    underactive thyroid > hypothyroidism
    urti, uri > upper respiratory infection
    uti > urinary tract infection
    vf > ventricular fibrillation
    vt > ventricular tachycardia
    vte > pulmonary embolism, deep vein thrombosis`;
  const STOP_WORDS = new Set("and or of the in on to by as with due mention".split(" "));
  // These have little weight in a title, and are optional in a query that otherwise has no match.
  const GENERIC_WORDS = "unspecified specified nos nec disease disorder syndrome condition site system gland organism classified patient cluster";
  const GENERIC_WEIGHT = 0.02;
  // These narrow a title to a special case, which a query that lacks them seldom means.
  const RESTRICTIVE_WORDS = "pregnancy childbirth puerperium newborn neonatal perinatal congenital situ traumatic rheumatic postprocedural elsewhere";
  const RESTRICTIVE_WEIGHT = 3;
  // After a comma, these words qualify the preceding term, as in "diabetes, type 2".
  const QUALIFIER_PATTERN = /^(!.*|\d|type|stage|acute|chronic|recurrent|mild|moderate|severe|primary|secondary|left|right|bilateral)$/;
  const MAX_QUERY_WORDS = 40;
  const SYNONYM_WEIGHT = 0.95;
  const NAME_BONUS = 0.3;
  const MATCH_COUNT_BONUS = 0.04; // for each doubling of the number of a code's titles that match
  const MIN_WHOLE_TITLE_COVERAGE = 0.94;
  const MIN_STRONG_COVERAGE = 0.5;
  const MIN_RELATIVE_COVERAGE = { withNameMatch: 0.9, withoutNameMatch: 0.5 };
  const NEGATION_PATTERN = /\b(?:without|excluding|except|other than|not)\b(.*?)(?=[,;:()[\]]|\bwith\b|$)/g;
  const PARENTHESES_PATTERN = /\([^()]*\)|\[[^[\]]*\]/g;
  const NO_ACRONYM_PATTERN = /\b(other|specified|unspecified|and|or|of|in|to|with)\b/i;
  const CODE_SOURCE = String.raw`(?:\d{3}|[a-z]\d[\da-z])[.\da-z]*`;
  const RANGE_PATTERN = new RegExp(String.raw`\b(${CODE_SOURCE})\s*(?:\p{Pd}|−|\bto\b)\s*(${CODE_SOURCE}|\d\d?)\b`, "giu");
  const CODE_PATTERN = new RegExp(`^${CODE_SOURCE}(-${CODE_SOURCE})?$`, "i");
  const SUBCODE_PATTERN = /^(\d{3}[\dx]{1,2}|[a-z]\d[\da-z]{2,5})$/;
  const CLASSIFICATION_CODE_PATTERN = /^(\d{3}|[a-z]\d[\da-z]|[a-z]\d\d[a-z]{1,2}|[a-z]\d\d[a-z]{2}\d\d)$/; // ICD or ATC

  /** Convert to lower case, remove accents and possessives, attach prefixes such as "non", and unify British and American spelling. */
  const normalizeText = (text) =>
    text
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .replace(/[æœø]/g, (letter) => ({ æ: "ae", œ: "oe", ø: "o" })[letter])
      .replace(/['’`]s\b/g, "")
      .replace(/\b(non|anti|pre|post)[- ](?=\p{L})/gu, "$1")
      .replace(/[ao]+e(?=[a-z]{2}|a)/g, "e")
      .replace(/(?<=[a-z]{2})our(?!ce|se|n)/g, "or")
      .replace(/(?<=[bt])re(?=s?\b)/g, "er")
      .replace(/(?<=[a-z]{2}[iy])z(?=[aei])/g, "s")
      .replace(/(?<=leu|dis)k/g, "c")
      .replace(/\b(type|stage) (i{1,3})\b/g, (_, noun, numeral) => `${noun} ${numeral.length}`);
  const splitWords = (text) => (text.match(/[\p{L}\p{N}]+/gu) ?? []).filter((word) => !STOP_WORDS.has(word));
  /** Return the form in which a pasted text is compared with a title or code. It keeps all words, commas and semicolons. */
  const getLookupKey = (text) => (normalizeText(text).match(/[\p{L}\p{N}]+|[,;]/gu) ?? [text]).join(" ");
  /** Remove a plural and then a derivational suffix. "diabetes" and "diabetic" get one stem, but "septic" and "septal" do not. */
  const getStem = (word) =>
    word
      .replace(/(?<=...)ies$/, "y")
      .replace(/(?<=.{4})[iu]s$|(?<=..[^s])s$/, "")
      .replace(/ynx$/, "yng")
      .replace(/(?<=.{5})(ism|ive|ion|ical|eal?|i?al?|ed|i)$|(?<=.{4})(al|ian|um|(?<!sept)ic|[aeuy])$|(?<=ss|sh|ch|x)e$/, "");
  const genericStems = new Set(GENERIC_WORDS.split(" ").map(getStem));
  const restrictiveStems = new Set(splitWords(normalizeText(RESTRICTIVE_WORDS)).map(getStem));
  const isGeneric = (word) => genericStems.has(getStem(word));

  /** Split a normalised text into words. A negated word gets the prefix "!", so it matches only another negated word. */
  function parseWords(text) {
    if (text.search(NEGATION_PATTERN) < 0) return splitWords(text);
    const negatedWords = [...text.matchAll(NEGATION_PATTERN)].flatMap(([, scope]) => splitWords(scope));
    return [...splitWords(text.replace(NEGATION_PATTERN, " ")), ...negatedWords.map((word) => `!${word}`)];
  }

  function appendValue(map, key, value) {
    if (!map.has(key)) map.set(key, []);
    map.get(key).push(value);
  }

  /** Return a map from the stems of a phrase to its synonyms. */
  function parseSynonyms() {
    const synonyms = new Map();
    const parsePhrase = (text) => ({ words: splitWords(normalizeText(text)), minCoverage: text.includes('"') ? MIN_WHOLE_TITLE_COVERAGE : 0 });
    for (const rule of SYNONYM_RULES.trim().split("\n")) {
      const [sources, targets = sources] = rule.split(">").map((side) => side.split(/[,=]/).map(parsePhrase));
      for (const source of sources) {
        for (const target of targets) appendValue(synonyms, source.words.map(getStem).join(" "), target);
      }
    }
    return synonyms;
  }

  /**
   * Build an inverted index of `titles`, which are {code, text, isName}.
   *
   * A posting is [title, coverage]. Coverage is the word's share of the title's total inverse document frequency,
   * in which generic, negated and parenthesised words have little weight.
   */
  function buildIndex(titles) {
    const stemByWord = new Map();
    const titleCounts = new Map();
    const getCachedStem = (word) => stemByWord.get(word) ?? stemByWord.set(word, getStem(word)).get(word);
    const parsedTitles = titles.map((title) => {
      const text = normalizeText(title.text);
      const words = parseWords(text);
      const essentialText = text.replace(PARENTHESES_PATTERN, " ");
      const essentialWords = (essentialText === text ? words : parseWords(essentialText)).filter((word) => word[0] !== "!");
      const stems = new Set(words.map(getCachedStem));
      const essentialStems = essentialWords.map(getCachedStem);
      for (const stem of stems) titleCounts.set(stem, (titleCounts.get(stem) ?? 0) + 1);
      const compounds = text.includes("-") ? (text.match(/\p{L}+-\p{L}+/gu) ?? []) : [];
      const compoundStems = compounds.map((compound) => getCachedStem(normalizeText(compound.replace("-", ""))));
      return { title, stems: [...stems], essentialStems, compoundStems };
    });
    const postings = new Map();
    const titlesByInitials = new Map();
    for (const { title, stems, essentialStems, compoundStems } of parsedTitles) {
      const weights = stems.map((stem) => {
        const isInformative = essentialStems.includes(stem) && !genericStems.has(stem);
        const factor = restrictiveStems.has(stem) ? RESTRICTIVE_WEIGHT : 1;
        return (isInformative ? factor : GENERIC_WEIGHT) * Math.log(1 + titles.length / titleCounts.get(stem));
      });
      const totalWeight = weights.reduce((sum, weight) => sum + weight, 0);
      stems.forEach((stem, index) => appendValue(postings, stem, [title, weights[index] / totalWeight]));
      for (const stem of compoundStems) appendValue(postings, stem, [title, Math.min(1, 2 / stems.length)]);
      if (!NO_ACRONYM_PATTERN.test(title.text)) appendValue(titlesByInitials, essentialStems.map((stem) => stem[0]).join(""), title);
    }
    return { postings, vocabulary: [...stemByWord], titlesByInitials };
  }

  // A match is a Map from title to coverage.
  function unionMatches(matches) {
    const union = new Map();
    for (const match of matches) {
      for (const [title, coverage] of match) union.set(title, Math.max(coverage, union.get(title) ?? 0));
    }
    return union;
  }

  function intersectMatches([first = new Map(), ...others]) {
    const intersection = new Map();
    for (const [title, coverage] of first) {
      if (!others.every((match) => match.has(title))) continue;
      intersection.set(title, Math.min(1, others.reduce((sum, match) => sum + match.get(title), coverage)));
    }
    return intersection;
  }

  const matchWholeWord = (index, word) => unionMatches([index.postings.get(getStem(word)) ?? []]);

  function matchPrefix(index, word) {
    const findStems = (prefix) => index.vocabulary.filter(([candidate]) => candidate.startsWith(prefix)).map(([, stem]) => stem);
    // "ischa" is a prefix of "ischaemic", which is indexed as "ischemic".
    const stems = findFirstResult([() => findStems(word), () => findStems(word.replace(/(ae?|oe?)$/, "e"))]);
    return unionMatches([...new Set([getStem(word), ...stems])].map((stem) => index.postings.get(stem) ?? []));
  }

  function matchSynonym(index, { words, minCoverage }) {
    const match = intersectMatches(words.map((word) => matchWholeWord(index, word)));
    return [...match].filter(([, coverage]) => coverage >= minCoverage).map(([title, coverage]) => [title, SYNONYM_WEIGHT * coverage]);
  }

  /** Match the titles that contain each of `words`, or a synonym of the longest phrase that starts at it. */
  function matchWords(index, words, { allowPrefixes = false } = {}) {
    // A short word before the last one, such as the "a" of "vitamin a def", is complete.
    const isPrefix = (word) => allowPrefixes && (word.length > 2 || word === words.at(-1));
    const matchWord = (word) => (isPrefix(word) ? matchPrefix : matchWholeWord)(index, word);
    const findSynonyms = (start, end) => {
      const phrase = words.slice(start, end).map(getStem).join(" ");
      if (!allowPrefixes || end < words.length || phrase.length < 4) return synonyms.get(phrase) ?? [];
      return [...synonyms].filter(([source]) => source.startsWith(phrase)).flatMap(([, targets]) => targets);
    };
    const phraseMatches = [];
    for (let start = 0; start < words.length; ) {
      let end = Math.min(words.length, start + maxPhraseLength);
      while (end > start + 1 && !findSynonyms(start, end).length) end--;
      const literalMatch = intersectMatches(words.slice(start, end).map(matchWord));
      const phraseMatch = unionMatches([literalMatch, ...findSynonyms(start, end).map((synonym) => matchSynonym(index, synonym))]);
      if (!phraseMatch.size) return phraseMatch;
      phraseMatches.push(phraseMatch);
      start = end;
    }
    return intersectMatches(phraseMatches);
  }

  /**
   * Rank the codes whose name matches, and those with another title that has nearly the best coverage.
   *
   * If no name matches, a title of any coverage is retained when its code's name has one of the query's `words`.
   */
  function rankCodes(match, words = []) {
    const candidateByCode = new Map();
    for (const [{ code, isName }, coverage] of match) {
      const candidate = candidateByCode.get(code) ?? { code, coverage: 0, matchCount: 0, hasNameMatch: false };
      candidate.coverage = Math.max(candidate.coverage, coverage);
      candidate.matchCount += 1;
      candidate.hasNameMatch ||= isName;
      candidateByCode.set(code, candidate);
    }
    const candidates = [...candidateByCode.values()];
    const { withNameMatch, withoutNameMatch } = MIN_RELATIVE_COVERAGE;
    const anyNameMatches = candidates.some(({ hasNameMatch }) => hasNameMatch);
    const informativeStems = anyNameMatches ? [] : words.filter((word) => !isGeneric(word)).map(getStem);
    const namePostings = informativeStems.flatMap((stem) => titleIndex.postings.get(stem) ?? []).filter(([{ isName }]) => isName);
    const partlyNamedCodes = new Set(namePostings.map(([{ code }]) => code));
    const ratio = anyNameMatches ? withNameMatch : withoutNameMatch;
    const minCoverage = ratio * candidates.reduce((max, { coverage }) => Math.max(max, coverage), 0);
    const getScore = ({ coverage, matchCount, hasNameMatch }) =>
      coverage + (hasNameMatch ? NAME_BONUS : 0) + MATCH_COUNT_BONUS * Math.log2(matchCount);
    return candidates
      .filter(({ code, coverage, hasNameMatch }) => hasNameMatch || partlyNamedCodes.has(code) || coverage >= minCoverage)
      .sort((a, b) => getScore(b) - getScore(a))
      .map(({ code }) => code);
  }

  /** Return the first non-empty result of the functions `strategies`. */
  function findFirstResult(strategies) {
    for (const strategy of strategies) {
      const codes = strategy();
      if (codes.length) return codes;
    }
    return [];
  }

  /** Return the codes of the sections and chapters whose name has the highest coverage, if that is at least `minCoverage`. */
  function findInGroups(words, minCoverage, options) {
    const match = [...matchWords(groupIndex, words, options)];
    const threshold = Math.max(minCoverage, ...match.map(([, coverage]) => MIN_RELATIVE_COVERAGE.withoutNameMatch * coverage));
    return match.filter(([, coverage]) => coverage >= threshold).flatMap(([{ codes }]) => codes);
  }

  /** Match whole words. With `requireStrongMatch`, a minor word of an alternative title is not enough. */
  function findByWholeWords(words, { requireStrongMatch = false } = {}) {
    const match = matchWords(titleIndex, words);
    const isStrong = [...match].some(([{ isName }, coverage]) => isName || coverage >= MIN_STRONG_COVERAGE);
    const titleCodes = isStrong || !requireStrongMatch ? rankCodes(match, words) : [];
    return [...titleCodes, ...findInGroups(words, MIN_WHOLE_TITLE_COVERAGE)];
  }

  /** Treat `text` as an acronym of a name or, if there is none, of an alternative title. */
  function findByInitials(text) {
    const titles = (text.length >= 3 && titleIndex.titlesByInitials.get(text.toLowerCase())) || [];
    const names = titles.filter(({ isName }) => isName);
    return rankCodes((names.length ? names : titles).map((title) => [title, 1]));
  }

  /** Try the interpretations of `text` from the most to the least precise. */
  function findByWords(text) {
    const parseQuery = (query) => [...new Set(parseWords(normalizeText(query)))].slice(0, MAX_QUERY_WORDS);
    const words = parseQuery(text);
    const isUpperCase = text !== text.toLowerCase() && text === text.toUpperCase();
    return findFirstResult([
      () => findByWholeWords(words, { requireStrongMatch: true }),
      () => (text.includes("-") ? findByWholeWords(parseQuery(text.replaceAll("-", ""))) : []),
      () => (isUpperCase ? findFirstResult([() => findByWholeWords(words), () => findByInitials(text)]) : []),
      () => rankCodes(matchWords(titleIndex, words, { allowPrefixes: true }), words),
      () => findByInitials(text),
      () => findByWholeWords(words.filter((word) => word[0] !== "!" && !isGeneric(word))),
      () => findByWholeWords(parseQuery(text.match(/\p{L}+(?=['’]s\b)/iu)?.[0] ?? "")), // an eponym is specific by itself
      () => findInGroups(words, 0, { allowPrefixes: true }),
    ]);
  }

  /** Return the codes from `first` to `last`. `last` may omit its leading characters, as in "I20-25". */
  function findByRange(first, last) {
    const start = first.slice(0, 3);
    const end = /^\d\d?$/.test(last) ? start.slice(0, -last.length) + last : last.slice(0, 3);
    if (![start, end].every((bound) => CLASSIFICATION_CODE_PATTERN.test(bound))) return [];
    const [lower, upper] = [start, end].sort();
    const isInRange = (key) => key.slice(0, 3) >= lower && key.slice(0, 3) <= upper;
    // C4A sorts after C49, but belongs to the section C43-C44.
    const isSectionInRange = (section) => /^\w{3}-\w{3}$/.test(section) && section.split("-").every(isInRange);
    return codeEntries.filter(({ key, section, isClassified }) => isClassified && (isInRange(key) || isSectionInRange(section)));
  }

  /** Return the codes that `token` denotes as a code, subcode, code prefix or range. */
  function findByCode(token) {
    if (!/\d/.test(token)) return [];
    const [first, last] = token
      .toLowerCase()
      .replace(/[()[\]]|\.[x*-]*$/g, "")
      .replace(/^\d\d?(?=\.)/, (digits) => digits.padStart(3, "0"))
      .replace(/[.*]/g, "")
      .split("-");
    const isAncestor = ({ key, isClassified }) => key === first || (isClassified && SUBCODE_PATTERN.test(first) && first.startsWith(key));
    const entries = last
      ? findByRange(first, last)
      : findFirstResult([() => codeEntries.filter(isAncestor).slice(-1), () => codeEntries.filter(({ key }) => first && key.startsWith(first))]);
    return entries.map(({ code }) => code);
  }

  /** Return the lists of codes for one comma-separated term. A term such as "250 428" or "gout and asthma" gives several. */
  function findTermCodes(term) {
    const key = getLookupKey(term);
    const exactCodes = [...(codesByExactText.get(term) ?? []), ...(codesByName.get(key) ?? [])];
    if (codesByCitation.has(key)) return [[...exactCodes, ...codesByCitation.get(key)]];
    if (exactCodes.length) return [[...exactCodes, ...findByWords(term)]];

    const tokens = term.replace(RANGE_PATTERN, "$1-$2").split(/\s+/).filter((token) => splitWords(token.toLowerCase()).length);
    const codeLists = tokens.map(findByCode);
    const isCode = (token, index) => codeLists[index].length || CODE_PATTERN.test(token);
    if (tokens.every(isCode) && codeLists.some((codes) => codes.length)) return codeLists;

    // In "Congestive heart failure (428.0)" the code decides. In "T12 fracture" it does so only if the words have no match.
    const findCitedCodes = (pattern) => codeLists.filter((_, index) => pattern.test(tokens[index])).flat();
    const codes = findFirstResult([() => findCitedCodes(/^\(\w\d\w\S*\)$/), () => findByWords(term), () => findCitedCodes(CODE_PATTERN)]);
    const conjuncts = term.split(/\s(?:and|with)\s/i);
    if (codes.length || conjuncts.length === 1) return [codes];
    const conjunctLists = conjuncts.flatMap((conjunct) => findTermCodes(conjunct.trim()));
    return conjunctLists.every((conjunctCodes) => conjunctCodes.length) ? conjunctLists : [[]];
  }

  /** Split `query` at commas and semicolons, except those within a title or code. */
  function splitTerms(query) {
    const pieces = query.split(/(?=[,;])/);
    const isTitlePrefix = (text) => {
      const key = getLookupKey(text.replace(/\(\w\d\w[.\w]*\)\s*$/, ""));
      return keysWithSeparator.some((titleKey) => titleKey.startsWith(key));
    };
    const isQualifier = (piece) =>
      !codesByName.has(getLookupKey(piece.slice(1))) &&
      parseWords(normalizeText(piece)).every((word) => QUALIFIER_PATTERN.test(word) || isGeneric(word));
    const queryTerms = [];
    for (const piece of pieces) {
      const joinedText = `${queryTerms.at(-1)}${piece}`;
      const isContinuation = queryTerms.length && /[\p{L}\p{N}]/u.test(piece) && (isQualifier(piece) || isTitlePrefix(joinedText));
      if (isContinuation) queryTerms[queryTerms.length - 1] = joinedText;
      else queryTerms.push(piece.replace(/^[,;]/, ""));
    }
    return queryTerms.map((term) => term.trim()).filter((term) => codesByExactText.has(term) || splitWords(normalizeText(term)).length);
  }

  const synonyms = parseSynonyms();
  const maxPhraseLength = Math.max(...[...synonyms.keys()].map((phrase) => phrase.split(" ").length));
  const titles = [];
  const codeEntries = [];
  const codesByExactText = new Map();
  const codesByName = new Map();
  const codesByCitation = new Map(); // a code, alone or beside its name
  const codesByGroupName = new Map();
  for (const [code, { name, section, sectionName, chapterName }] of Object.entries(diseases)) {
    const key = code.toLowerCase();
    const isClassified = CLASSIFICATION_CODE_PATTERN.test(key);
    const alternativeTitles = Object.hasOwn(terms, code) ? terms[code].split("\n").filter((text) => text !== name) : [];
    codeEntries.push({ code, key, section: section?.toLowerCase(), isClassified });
    titles.push({ code, text: name, isName: true }, ...alternativeTitles.map((text) => ({ code, text, isName: false })));
    for (const text of [code, name]) appendValue(codesByExactText, text.trim(), code);
    appendValue(codesByName, getLookupKey(name), code);
    const citations = code === name ? [] : [code, `${name} (${code})`, `${code} ${name}`];
    for (const text of citations) appendValue(codesByCitation, getLookupKey(text), code);
    for (const text of new Set([sectionName, chapterName].filter(Boolean))) appendValue(codesByGroupName, text, code);
  }
  codeEntries.sort((a, b) => (a.key < b.key ? -1 : 1));
  const titleIndex = buildIndex(titles);
  const groupIndex = buildIndex([...codesByGroupName].map(([text, codes]) => ({ text, codes })));
  const keysWithSeparator = [...titles.map(({ text }) => text), ...codesByGroupName.keys()]
    .filter((text) => /[,;]/.test(text))
    .map(getLookupKey)
    .concat([...codesByCitation.keys()].filter((key) => /[,;]/.test(key)));

  return (query) => splitTerms(query).flatMap(findTermCodes).map((codes) => new Set(codes));
}
