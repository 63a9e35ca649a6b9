// The table of counts, shares and mean scores under a filter. It is of all rows, held or not.

const ANSWERS = ["yes", "no", "none"];

/** Counts the rows of a mask, in all and by whether they have the subject. */
function tallies(mask, subject, columns) {
  const [prompts, codes] = [cellsOf(table.prompts), subject && codesOn(subject.axis)];
  const kinds = new Uint8Array(table.size); // 1 + an index into ANSWERS, or 0 outside the mask
  const [sizes, seen] = [new Uint32Array(4), new Uint8Array(table.size)];
  for (let row = 0; row < table.size; row++) {
    if (!mask[row]) continue;
    const kind = !codes || codes[row] - 1 === subject.value ? 1 : codes[row] ? 2 : 3;
    kinds[row] = kind;
    sizes[kind]++;
    seen[prompts[row]] |= 1 << kind;
  }
  const bySeen = new Uint32Array(16);
  for (let prompt = 0; prompt < seen.length; prompt++) bySeen[seen[prompt]]++;
  const totals = columns.map((column) => {
    const [numbers, sums, known] = [numbersOf(column), new Float64Array(4), new Uint32Array(4)];
    for (let row = 0; row < table.size; row++) {
      if (!kinds[row] || Number.isNaN(numbers[row])) continue;
      sums[kinds[row]] += numbers[row];
      known[kinds[row]]++;
    }
    return { sums, known };
  });
  const over = (some) => {
    const total = (array) => some.reduce((sum, kind) => sum + array[kind], 0);
    return {
      size: total(sizes),
      prompts: bySeen.reduce(
        (sum, count, bits) => sum + count * some.some((kind) => bits & (1 << kind)),
        0,
      ),
      means: totals.map(({ sums, known }) => ({
        mean: total(sums) / total(known),
        known: total(known),
      })),
    };
  };
  return {
    ...Object.fromEntries(ANSWERS.map((answer, n) => [answer, over([n + 1])])),
    all: over([1, 2, 3]),
  };
}

function sideLabel(filter) {
  return ownConditions(filter).map(({ label, colour }) =>
    element("span", {}, swatch(colour), isolated(label)),
  );
}

function wordsFor({ axis, value }) {
  if (axis.isYesOrNo && axis.values[value] && !axis.values[value].isAbsence)
    return { yes: "with it", no: "without it", none: "no value", all: "all" };
  return {
    yes: labelOf(axis, value),
    no: value === NO_VALUE ? "any value" : "another value",
    none: "no value",
    all: "all",
  };
}

/** Returns the rows for one side of a comparison: with the subject, without it, and in all. */
function rowsOfCounts([filter, mask], side, subject, columns) {
  const tally = tallies(mask, subject, columns);
  const answers = subject ? ANSWERS.filter((each) => each !== "none" || tally.none.size) : [];
  return [...answers, "all"].map((answer) => {
    const { size, prompts, means } = tally[answer];
    const isShown = !side && answer === ((subject && filter.get("has")) || "all");
    const href = withFilter(changed(filter, { has: answer === "all" ? null : answer, show: null }));
    const name = isolated(subject ? wordsFor(subject)[answer] : "all");
    const outOf = ["yes", "no"].includes(answer) ? tally.yes.size + tally.no.size : 0;
    const meanCell = ({ mean, known }) => {
      const ofFewer = known < size && element("small", {}, `of ${counted(known)}`);
      return element("td", {}, ...(known ? [rounded(mean), ofFewer] : []));
    };
    return element(
      "tr",
      { className: isShown ? "shown" : "", "data-side": side, "data-has": answer },
      element("th", { scope: "row" }, element("a", { href, "aria-current": isShown }, name)),
      element("td", {}, counted(size)),
      subject && element("td", {}, outOf ? percent(size / outOf) : ""),
      element("td", {}, counted(prompts)),
      ...means.map(meanCell),
    );
  });
}

/** `sides` are one or two of [filter, mask], and the first is the one whose texts are shown. */
function drawCounts(sides) {
  const subject = subjectOf(sides[0][0]);
  const columns = table.columns.filter(({ role }) => role === "score" || role === "length");
  const means = columns.map(({ name, role }) => `mean ${role === "length" ? "words" : name}`);
  const heads = ["which", "responses", subject && "share", "prompts", ...means].filter(Boolean);
  const headCells = heads.map((head) => element("th", { scope: "col" }, isolated(head)));
  const bodies = sides.map((each, side) => {
    const title = element(
      "th",
      { scope: "rowgroup", colSpan: heads.length },
      ...sideLabel(each[0]),
    );
    const rows = rowsOfCounts(each, side, subject, columns);
    return element("tbody", {}, sides.length > 1 && element("tr", {}, title), ...rows);
  });
  byId("counts").replaceChildren(element("thead", {}, element("tr", {}, ...headCells)), ...bodies);
  byId("on-means").hidden = !(subject || sides.length > 1);
}
