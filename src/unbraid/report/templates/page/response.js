// One response as a card: its turns, its marks, its facts, and what can be done with it.

const ODD_PLACE = -1; // stands for an axis, in the mark of an unusual response
const TURN_LABELS = {
  prose: "",
  code: "",
  reasoning: "reasoning",
  call: "tool call",
  tool: "reply to the call",
};

function hitsIn(text, pattern) {
  return pattern
    ? [...text.matchAll(pattern)].map((hit) => [hit.index, hit.index + hit[0].length, "hit"])
    : [];
}

/** Returns the stretches to mark, as [start, end, class]. Where two overlap, the earlier in the list shows. */
function marksFor(response, filter) {
  const subject = subjectOf(filter)?.axis.number;
  const classOf = (axis) => {
    if (axis === subject || (axis === ODD_PLACE && filter.has("odd"))) return "subject";
    return filter.has(`axis.${axis}`) ? "other" : null;
  };
  const own = response.marks.map(([start, end, axis]) => [start, end, classOf(axis)]);
  const of = (wanted) => own.filter((mark) => mark[2] === wanted);
  return [...hitsIn(response.text, patternOf(filter)), ...of("subject"), ...of("other")];
}

/** Returns a stretch of text as nodes. `inserts` has the nodes that stand before some offsets. */
function marked(text, start, end, marks, inserts = new Map()) {
  marks = marks.filter((mark) => mark[0] < end && mark[1] > start);
  const inside = [...marks.flatMap((mark) => mark.slice(0, 2)), ...inserts.keys()].filter(
    (at) => at > start && at < end,
  );
  const edges = [...new Set([start, ...inside, end])].sort((a, b) => a - b);
  const nodes = [];
  edges.slice(0, -1).forEach((left, n) => {
    if (left > start && inserts.has(left)) nodes.push(inserts.get(left));
    const [piece, className] = [
      text.slice(left, edges[n + 1]),
      marks.find((mark) => mark[0] <= left && left < mark[1])?.[2],
    ];
    if (!className) nodes.push(piece);
    else if (nodes.at(-1)?.className === className) nodes.at(-1).append(piece);
    else nodes.push(element("mark", { className }, piece));
  });
  return nodes;
}

function turnsOf(response, filter) {
  const gap = (count) =>
    element("span", { className: "gap" }, `${counted(count)} characters left out`);
  const inserts = new Map([
    ...response.breaks.map((at) => [at, element("span", { className: "argument" })]),
    ...response.cuts.map(([at, count]) => [at, gap(count)]),
  ]);
  const cutsWithin = (from, to) =>
    response.cuts.filter(([at]) => at >= from && at <= to).map(([at]) => inserts.get(at));
  const marks = marksFor(response, filter);
  let before = 0;
  const nodes = response.turns.flatMap(([start, end, kind]) => {
    const turn = element("div", { "data-turn": kind, "data-label": TURN_LABELS[kind] ?? kind });
    for (const node of marked(response.text, start, end, marks, inserts)) turn.append(node);
    const own = [...cutsWithin(before, start), turn];
    before = end;
    return own;
  });
  nodes.push(...cutsWithin(before, Infinity));
  return nodes.length ? nodes : [note("This response is empty.")];
}

/** A box that scrolls must be reachable by keyboard. */
const scrollingBox = (className, ...children) =>
  element("div", { className, tabIndex: 0 }, ...children);

function promptBox(number, filter) {
  const text = table.promptTexts[number];
  return scrollingBox("prompt", ...marked(text, 0, text.length, hitsIn(text, patternOf(filter))));
}

function factsOf(response, filter) {
  const fact = (name, colour, ...nodes) =>
    element(
      "span",
      {},
      swatch(colour),
      isolated(name),
      ": ",
      element("b", {}, element("bdi", {}, ...nodes)),
    );
  const listed = table.columns.flatMap((column) => {
    const cell = cellAt(column, response.row);
    if (cell === null) return [];
    if (column.role === "length") return [element("span", {}, several(cell, "word"))];
    const isFraction =
      typeof cell === "number" && !Number.isInteger(cell) && column.role !== "level";
    return [fact(column.name, colourOf(column, cell), isFraction ? rounded(cell) : String(cell))];
  });
  const texts = Object.entries(response.cells).filter(([, text]) => text);
  const free = texts.map(([name, text]) =>
    fact(name, null, ...marked(text, 0, text.length, hitsIn(text, patternOf(filter)))),
  );
  return element("p", { className: "facts" }, ...listed, ...free);
}

/** Returns the part of a filter that decides what is marked in a response. */
function markingPart(filter, response) {
  const kept = new URLSearchParams([...filter].filter(([key]) => ["about", "odd"].includes(key)));
  if (table.groups.length > 1) kept.set("is.group", groupOf(response.row));
  return kept;
}

function card(response, filter, { side = [], withPrompt = true, isWhole = false } = {}) {
  const subject = subjectOf(filter);
  const made = element("article", {
    className: isWhole ? "card whole" : "card",
    "data-row": response.row,
  });
  const heading = element("p", { className: "side" }, ...side);
  if (subject) {
    const has = hasSubject(subject)(response.row);
    const label = labelOf(subject.axis, valueOn(subject.axis, response.row));
    heading.append(element("span", { className: `badge ${has}` }, isolated(label)));
  }
  const marking = markingPart(filter, response);
  const alone = changed(marking, { text: filter.get("text") });
  const footer = element(
    "footer",
    {},
    subject && checkingControl(response, subject.axis),
    !isWhole && link(addressOf(`response/${response.id}`, alone), "Open"),
    !filter.has("prompt") &&
      link(
        addressOf("responses", changed(marking, { prompt: response.prompt })),
        "All responses to this prompt",
      ),
  );
  const parts = [
    heading,
    factsOf(response, filter),
    withPrompt && promptBox(response.prompt, filter),
  ];
  const body = scrollingBox("response");
  for (const node of turnsOf(response, filter)) body.append(node);
  made.append(...parts.filter(Boolean), body, footer);
  return made;
}

const firstMark = (box) =>
  box.querySelector("mark.hit") ?? box.querySelector("mark.subject") ?? box.querySelector("mark");

/** Scrolls a box, and not the page, so that the mark shows with what leads up to it. */
function windTo(box, mark) {
  const below = mark.getBoundingClientRect().top - box.getBoundingClientRect().top + box.scrollTop;
  box.scrollTop = below < box.clientHeight * 0.6 ? 0 : below - box.clientHeight * 0.3;
}

/** Once new cards are laid out: scrolls each to its first mark, and offers the next ones. */
function windAll() {
  for (const box of here.section.querySelectorAll(":is(.response, .prompt):not([data-wound])")) {
    box.dataset.wound = "";
    const first = firstMark(box);
    if (!first) continue;
    windTo(box, first);
    const marks = [...box.querySelectorAll("mark")].filter(
      (mark) => mark.className === first.className,
    );
    if (marks.length > 1 && box.matches(".response"))
      box.nextElementSibling.append(nextMarkButton(box, marks));
  }
}

function nextMarkButton(box, marks) {
  let current = 0;
  const show = () => {
    marks.forEach((mark, n) => mark.toggleAttribute("data-current", n === current));
    next.textContent = `Next highlight (${current + 1} of ${marks.length})`;
  };
  const next = button("", () => {
    current = (current + 1) % marks.length;
    show();
    if (box.closest(".whole")) marks[current].scrollIntoView({ block: "center" });
    else windTo(box, marks[current]);
  });
  show();
  return next;
}

/** Draws the view of one response. */
function drawSingle() {
  const id = here.view.slice("response/".length);
  const response = table.held.find((each) => each.id === id);
  if (!response) {
    const where = table.isWhole
      ? "this table"
      : "the sample of texts in this page. Look it up by sample_id in assignments.parquet";
    byId("single").replaceChildren(
      element("p", {}, `No response with the id ${id} is in ${where}.`),
    );
    return;
  }
  const filter = changed(here.filter, Object.fromEntries(markingPart(here.filter, response)));
  const has = axesOf(groupOf(response.row)).flatMap((axis) => {
    const value = valueOn(axis, response.row);
    if (value === NO_VALUE || axis.values[value].isAbsence) return [];
    const about = `${axis.number}.${value}`;
    const isCurrent = about === filter.get("about");
    return [
      element(
        "a",
        {
          className: "chip",
          href: withFilter(changed(filter, { about })),
          "aria-current": isCurrent,
        },
        isolated(describedValue(axis, value)),
      ),
    ];
  });
  byId("single").replaceChildren(
    note(
      "Its id is ",
      element("code", {}, id),
      has.length
        ? ". It has these axes. Choose one to mark it in the text."
        : ". It has none of the axes.",
    ),
    element("p", { className: "chips" }, ...has),
    card(response, filter, { isWhole: true }),
  );
}
