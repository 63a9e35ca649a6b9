// The conditions in an address, and the rows that meet them. docs/page.md lists the keys.

const VERBS = ["is", "from", "to", "invert"];
const ON_A_COLUMN = new RegExp(`^(${VERBS.join("|")})\\.(.*)$`, "s");
const keysOf = (column) => VERBS.map((verb) => `${verb}.${column}`);

/** Returns the group whose axes a filter can name, or null if it spans several. */
function groupIn(filter) {
  if (table.groups.length === 1) return table.groups[0];
  const named = filter.getAll("is.group");
  return named.length === 1 && !filter.has("invert.group") ? named[0] : null;
}

/** Returns the axis and the value that an address gives by their numbers, or null if there are none. */
function valueIn(filter, number, text) {
  const axis = axesOf(groupIn(filter)).find((each) => String(each.number) === number);
  const value = text === "none" ? NO_VALUE : Number(text);
  return axis && (axis.values[value] || text === "none") ? { axis, value } : null;
}

/** Returns the axis and value that the filter is about, or null. */
const subjectOf = (filter) => valueIn(filter, ...(filter.get("about") ?? "").split("."));

/** Returns a function that says whether a row has the subject: "yes", "no", or "none" without a value. */
function hasSubject({ axis, value }) {
  const codes = codesOn(axis);
  return (row) => (codes[row] - 1 === value ? "yes" : codes[row] ? "no" : "none");
}

function describedValue(axis, value) {
  const label = labelOf(axis, value);
  if (axis.title.split(" / ").includes(label)) return label;
  if (!axis.isYesOrNo || value === NO_VALUE) return `${axis.title}: ${label}`;
  return axis.values[value].isAbsence ? `not: ${axis.title}` : axis.title;
}

function patternOf(filter) {
  const text = filter.get("text")?.trim();
  return text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "giu") : null;
}

/** A condition has its `keys` in the address, a `label`, and a function that clears the rows that fail it. */
function conditionsIn(filter) {
  const conditions = [];
  const names = [...filter.keys()].map((key) => key.match(ON_A_COLUMN)?.[2]);
  for (const name of new Set(names))
    if (name !== undefined) conditions.push(onAColumn(filter, name));
  for (const [key, text] of filter) {
    const add = (label, narrow) => conditions.push({ keys: [key], label, narrow });
    if (key.startsWith("axis.")) {
      const own = valueIn(filter, key.slice("axis.".length), text);
      if (own)
        add(describedValue(own.axis, own.value), keepEqual(codesOn(own.axis), own.value + 1));
      else conditions.push(unknown([key], `${key}=${text}`));
    } else if (key === "about" && !subjectOf(filter)) {
      conditions.push(unknown([key, "has"], `${key}=${text}`));
    } else if (key === "among") {
      const subset = table.subsets[text];
      if (subset?.cells) add(`only ${subset.label}`, keepEqual(cellsOf(subset.cells), 1));
      else conditions.push(unknown([key], `${key}=${text}`));
    } else if (key === "prompt") {
      add(`prompt number ${text}`, keepEqual(cellsOf(table.prompts), Number(text)));
    } else if (key === "text" && patternOf(filter)) {
      add(`has the text “${text.trim()}”`, keepHits(patternOf(filter), text.trim()));
    }
  }
  return conditions;
}

/** An address of another report may name what this one lacks. Ignoring that would give a wrong count. */
function unknown(keys, name) {
  return { keys, label: `${name}, which this page does not have`, narrow: (mask) => mask.fill(0) };
}

function keepEqual(cells, wanted) {
  return (mask) => {
    for (let row = 0; row < mask.length; row++) if (cells[row] !== wanted) mask[row] = 0;
  };
}

function keepHits(pattern, id) {
  const isHit = (text) => text?.search(pattern) >= 0;
  return (mask) => {
    const hits = table.held.filter(
      (each) =>
        mask[each.row] &&
        (each.id === id ||
          [each.text, table.promptTexts[each.prompt], ...Object.values(each.cells)].some(isHit)),
    );
    mask.fill(0);
    for (const { row } of hits) mask[row] = 1;
  };
}

function onAColumn(filter, name) {
  const keys = keysOf(name);
  const column = columnCalled(name);
  if (!column) return unknown(keys, `the column ${name}`);
  const [listed, from, to, isInverted] = [
    filter.getAll(keys[0]),
    filter.get(keys[1]),
    filter.get(keys[2]),
    filter.has(keys[3]),
  ];
  // Numbers are compared as numbers, and texts by their places among the labels.
  const measure = (text) => {
    if (!holdsNumbers(column))
      return column.labels.includes(text) ? column.labels.indexOf(text) : NaN;
    return column.cells.isFloat && column.cells.bits === 32
      ? Math.fround(Number(text))
      : Number(text);
  };
  const wanted = listed.filter((text) => text !== "").map(measure);
  const [low, high] = [
    from === null ? -Infinity : measure(from),
    to === null ? Infinity : measure(to),
  ];
  const passes = (number) =>
    ((!listed.length || wanted.includes(number)) && number >= low && number <= high) !== isInverted;
  const keepsEmpty = listed.includes("") && !isInverted;
  const narrow = (mask) => {
    const cells = cellsOf(column.cells);
    if (column.labels) {
      const isKept = [
        keepsEmpty,
        ...column.labels.map((label, place) => passes(holdsNumbers(column) ? label : place)),
      ];
      for (let row = 0; row < mask.length; row++) if (!isKept[cells[row]]) mask[row] = 0;
    } else {
      for (let row = 0; row < mask.length; row++) {
        if (Number.isNaN(cells[row]) ? !keepsEmpty : !passes(cells[row])) mask[row] = 0;
      }
    }
  };
  const range =
    from === to
      ? from
      : to === null
        ? `${from} or more`
        : from === null
          ? `up to ${to}`
          : `${from} to ${to}`;
  const said = [listed.map((text) => text || "empty").join(" or "), range]
    .filter(Boolean)
    .join(", ");
  const colour =
    wanted.length === 1 && !isInverted
      ? colourOf(column, holdsNumbers(column) ? wanted[0] : listed[0])
      : null;
  return { keys, label: `${name}: ${isInverted ? "not " : ""}${said}`, narrow, column, colour };
}

const colourOf = (column, label) => column.colours[column.labels?.indexOf(label)] ?? null;

/** Returns a flag for each row. The key `has` is not applied here, since both sides of it are counted. */
function matching(filter) {
  const mask = new Uint8Array(table.size).fill(1);
  for (const { narrow } of conditionsIn(filter)) narrow(mask);
  return mask;
}

/** Returns the mask, less the rows that the filter's `has` leaves out. */
function withSubject(mask, filter, wanted = filter.get("has")) {
  const subject = subjectOf(filter);
  if (!subject || !wanted) return mask;
  const [has, kept] = [hasSubject(subject), mask.slice()];
  for (let row = 0; row < kept.length; row++) if (kept[row] && has(row) !== wanted) kept[row] = 0;
  return kept;
}

/** Returns the filter with its two sides exchanged, or null if it is set against nothing. */
function otherSide(filter) {
  const against = new Set(
    [...filter.keys()]
      .filter((key) => key.startsWith("vs."))
      .map((key) => key.slice(3).match(ON_A_COLUMN)?.[2]),
  );
  against.delete(undefined);
  if (!against.size) return null;
  const exchanged = (key) =>
    key.startsWith("vs.")
      ? key.slice(3)
      : against.has(key.match(ON_A_COLUMN)?.[2])
        ? `vs.${key}`
        : key;
  return new URLSearchParams(
    [...filter].filter(([key]) => key !== "point").map(([key, text]) => [exchanged(key), text]),
  );
}

/** Returns the conditions by which a filter differs from its other side. */
function ownConditions(filter) {
  const keys = new Set(otherSide(filter)?.keys());
  return conditionsIn(filter).filter((condition) =>
    condition.keys.some((key) => keys.has(`vs.${key}`)),
  );
}

/** Returns a copy of the filter with these keys set or, for null, deleted. */
function changed(filter, changes) {
  const copy = new URLSearchParams(filter);
  for (const [key, text] of Object.entries(changes)) {
    if (text === null) copy.delete(key);
    else copy.set(key, text);
  }
  return copy;
}
