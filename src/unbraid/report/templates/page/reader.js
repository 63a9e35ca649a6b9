// The texts of the filtered responses, in a list or in pairs.

const CARDS_AT_ONCE = 12;

const heldIn = (mask) => table.held.filter(({ row }) => mask[row]);

/** Returns how many of the mask's texts, from the first, are a random sample of its rows. */
function randomCount(mask, held) {
  let firstMissing = Infinity;
  for (let row = 0; row < table.size; row++) {
    if (mask[row] && !table.isHeld[row]) firstMissing = Math.min(firstMissing, rankOf(row));
  }
  return held.filter(({ row }) => rankOf(row) < firstMissing).length;
}

const levelColumns = () => table.columns.filter(({ role }) => role === "level");
const codeAt = (column, { row }) => cellsOf(column.cells)[row];

/** Returns a sentence on the list, and a function for each of its items that builds it. */
function asAList(filter, mask, held) {
  if (filter.has("prompt") && held.length) {
    const subject = subjectOf(filter);
    const keys = [...levelColumns().map((column) => (each) => codeAt(column, each))];
    if (subject) keys.push(({ row }) => ANSWERS.indexOf(hasSubject(subject)(row)));
    const sorted = [...held].sort((a, b) =>
      keys.reduce((order, key) => order || key(a) - key(b), 0),
    );
    return [
      "",
      [
        () => promptBox(held[0].prompt, filter),
        ...sorted.map((each) => () => card(each, filter, { withPrompt: false })),
      ],
    ];
  }
  const items = held.map((each) => () => card(each, filter));
  const random = filter.get("text") && !table.isWhole ? 0 : randomCount(mask, held);
  if (random === held.length) return [held.length > 1 ? "They are in a random order." : "", items];
  if (!random) return ["They are not a random sample.", items];
  items.splice(random, 0, () =>
    element(
      "p",
      { className: "caution", id: "not-random" },
      "The responses from here on are not a random sample.",
    ),
  );
  return [
    random > 1
      ? `The first ${counted(random)} are a random sample.`
      : "The first is drawn at random.",
    items,
  ];
}

/** Pairs responses from two lists: first one pair for each shared prompt, and then the rest. */
function paired(own, others) {
  const byPrompt = new Map();
  for (const other of others)
    byPrompt.set(other.prompt, [...(byPrompt.get(other.prompt) ?? []), other]);
  const [shared, used] = [[], new Set()];
  for (const response of own) {
    if (used.has(response.prompt) || !byPrompt.has(response.prompt)) continue;
    const likeness = (other) =>
      levelColumns().filter((column) => codeAt(column, other) === codeAt(column, response)).length;
    shared.push([
      byPrompt
        .get(response.prompt)
        .reduce((best, other) => (likeness(other) > likeness(best) ? other : best)),
      response,
    ]);
    used.add(response.prompt);
  }
  const [left, right] = [others, own].map((some) => some.filter(({ prompt }) => !used.has(prompt)));
  return [shared, left.slice(0, right.length).map((other, n) => [other, right[n]])];
}

function inPairs([[filter, mask], other], held) {
  const sides = other
    ? [heldIn(other[1]), held]
    : ["no", "yes"].map((has) => heldIn(withSubject(mask, filter, has)));
  const [shared, unshared] = paired(sides[1], sides[0]);
  const ordered = ownConditions(filter).find(({ column }) => column?.control === "range")?.column;
  const item = (pair) => () => {
    const isShared = pair[0].prompt === pair[1].prompt;
    const cards = pair.map((each, n) =>
      card(each, filter, {
        withPrompt: !isShared,
        side: other ? sideLabel(n ? filter : other[0]) : [],
      }),
    );
    if (ordered && codeAt(ordered, pair[0]) > codeAt(ordered, pair[1])) cards.reverse();
    return element(
      "div",
      { className: "pair" },
      isShared && promptBox(pair[0].prompt, filter),
      ...cards,
    );
  };
  let said = table.isWhole
    ? "The pairs are drawn at random."
    : "The pairs come from the texts in this page, and are not a random sample.";
  if (!shared.length)
    said += " No prompt is on both sides, so each response is shown with its own prompt.";
  else if (unshared.length) said += ` The first ${counted(shared.length)} share a prompt.`;
  const items = [...shared, ...unshared].map(item);
  return [
    items.length ? said : "One of the two sides has no text to show, so there are no pairs.",
    items,
  ];
}

function showMore(items, upTo) {
  const results = byId("results");
  results.append(...items.slice(results.childElementCount, upTo).map((build) => build()));
  byId("more").hidden = upTo >= items.length;
  byId("more").onclick = () => {
    const first = results.childElementCount;
    showMore(items, (place.shown = upTo + CARDS_AT_ONCE));
    windAll();
    results.children[first].querySelector("[tabindex]")?.focus({ preventScroll: true });
    rememberPlace();
  };
}

function statusOf(filter, size, held) {
  if (filter.get("text") && !table.isWhole) {
    return `${several(size, "response")} found. Text is searched only in the ${counted(table.held.length)} responses that this page holds, so these counts are not of the whole table.`;
  }
  const count = `${counted(size)} of ${several(table.size, "response")} ${size === 1 ? "matches" : "match"}.`;
  return held < size
    ? `${count} This page holds the text of ${held ? counted(held) : "none"} of them.`
    : count;
}

function drawReader(slot) {
  const { filter } = here;
  if (!slot.contains(byId("reader"))) slot.append(byId("reader"));
  const sides = [filter, otherSide(filter)].filter(Boolean).map((each) => [each, matching(each)]);
  const mask = withSubject(sides[0][1], filter);
  const [held, subject, size] = [
    heldIn(mask),
    subjectOf(filter),
    mask.reduce((sum, each) => sum + each, 0),
  ];
  const canPair = Boolean(subject || sides[1]);
  const showsPairs = canPair && filter.get("show") === "pairs";
  const [how, items] = showsPairs ? inPairs(sides, held) : asAList(filter, mask, held);

  byId("reader-title").replaceChildren(...(pointInWords(filter) ?? ["Responses"]));
  byId("subject").replaceChildren(
    ...(subject
      ? [
          "Counted and highlighted: ",
          link(`#${subject.axis.view}`, isolated(describedValue(subject.axis, subject.value))),
        ]
      : []),
  );
  drawControls(filter);
  drawCounts(sides);
  byId("status").textContent = statusOf(filter, size, held.length);
  byId("how-chosen").textContent = how;
  const mode = (text, show) =>
    element(
      "a",
      { href: withFilter(changed(filter, { show })), "aria-current": showsPairs === Boolean(show) },
      text,
    );
  byId("modes").replaceChildren(
    ...(canPair ? [mode("List", null), mode("Side by side", "pairs")] : []),
  );
  byId("downloads").hidden = !held.length;
  byId("download-count").textContent = `Download ${several(held.length, "response")}:`;
  byId("as-json-lines").onclick = () => downloadJsonLines(held);
  byId("as-csv").onclick = () => downloadCsv(held);
  byId("the-rest").hidden = table.isWhole || held.length === size;
  byId("as-row-numbers").onclick = () => downloadRowNumbers(mask);
  byId("results").replaceChildren();
  showMore(items, place.shown ?? (showsPairs ? CARDS_AT_ONCE / 2 : CARDS_AT_ONCE));
}
