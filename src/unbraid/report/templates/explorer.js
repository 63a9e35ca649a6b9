// Shows the responses that have a value, from the data that explorer.py puts into the page.
// Users' text only ever becomes text nodes: nothing here parses a string as HTML.
"use strict";

const CARDS_AT_ONCE = 20;
const CHIPS_AT_FIRST = 4;
const COLOURS = 6;
const OWN_TURNS = ["prose", "code", "reasoning", "call", "gap"];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
data.responses.forEach((response, row) => (response.row = row));

const view = {
  group: null,
  held: [], // the group's responses in this page
  // A condition is {axis, value}, where a null value matches any. The first is the one clicked.
  conditions: [],
  columnTests: new Map(), // each filtered column's test of a cell
  prompt: null, // if one is set, its responses are shown whatever the filters say
  matches: [],
};

// ---- Small helpers

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (number) => number.toLocaleString("en");
// Right-to-left text would otherwise reorder what stands beside it.
const isolated = (text) => element("bdi", {}, text);
const option = (text, value) => element("option", { value }, text);

function button(className, content, onclick) {
  return element("button", { type: "button", className, onclick }, content);
}

/** The class that gives an axis its colour, if it is among the conditions. */
function colourOf(axisNumber) {
  const place = view.conditions.findIndex(({ axis }) => axis.number === axisNumber);
  return place < 0 ? "" : `v${place % COLOURS}`;
}

/** Scrolls a response's box, and not the page, so that the mark shows with what leads up to it. */
function showMark(box, { offsetTop }) {
  box.scrollTop = offsetTop < box.clientHeight * 0.7 ? 0 : offsetTop - box.clientHeight * 0.3;
}

// ---- Which responses match

function searchedText(response) {
  const textOf = (run) => (typeof run === "number" ? "\n" : run[0]);
  response.searched ??= [
    data.prompts[response.prompt],
    ...response.blocks.map(([, runs]) => runs.map(textOf).join("")),
  ].join("\n").toLowerCase();
  return response.searched;
}

function isMatch(response) {
  if (view.prompt !== null) return response.prompt === view.prompt;
  const query = byId("search").value.toLowerCase();
  // If any response has no value on an axis, the axis's last value stands for that.
  const valueOn = (axis) => response.values[axis.number] ?? axis.values.length - 1;
  const isMet = ({ axis, value }) => value === null || valueOn(axis) === value;
  return (
    view.conditions.every(isMet) &&
    [...view.columnTests].every(([column, test]) => test(column.cells[response.row])) &&
    (!query || searchedText(response).includes(query))
  );
}

/** A sample favours rare values, so a count within it is never shown as a share of a total. */
function status() {
  const [{ axis, value }] = view.conditions;
  const [matches, size] = [view.matches.length, view.group.size].map(counted);
  if (view.held.length === view.group.size) return `${matches} of all ${size} responses match.`;
  const inTheTable =
    value === null ? "" : ` In the whole table, ${counted(axis.values[value].count)} of ` +
      `${size} responses have this value.`;
  return (
    `${matches} to read. This page holds a sample that favours rare values, ` +
    `so that count is not a rate.${inTheTable}`
  );
}

// ---- One response. axis.html builds the same elements for the contrasting examples.

function turn([kind, runs]) {
  const block = element("div", { className: OWN_TURNS.includes(kind) ? "own" : "environment" });
  block.dataset.turn = kind;
  for (const run of runs) {
    if (typeof run === "number") {
      block.append(element("span", { className: "gap" }, `${counted(run)} characters left out`));
      continue;
    }
    const [text, axes] = run;
    const marking = view.conditions.find(({ axis }) => axes.includes(axis.number));
    const colour = marking && colourOf(marking.axis.number);
    if (!marking) block.append(text);
    // A run also ends where another axis's mark does, which should not split this one.
    else if (block.lastChild?.className === colour) block.lastChild.append(text);
    else block.append(element("mark", { className: colour }, text));
  }
  return block;
}

/** The strategies that a response has. A click on one filters by it too. */
function chips(response) {
  const every = view.group.axes.flatMap((axis) => {
    const value = response.values[axis.number] ?? null;
    const colour = colourOf(axis.number);
    if (value === null || axis.values[value].isAbsence || (axis.isAside && !colour)) return [];
    const name = axis.isYesOrNo ? axis.title : axis.values[value].label;
    const chip = button(`chip ${colour}`, isolated(name), () => setCondition(axis, value));
    chip.prepend(`${axis.number}. `);
    chip.title = "Filter by this too";
    return [chip];
  });
  const rest = every.slice(CHIPS_AT_FIRST);
  const more = button("link", `and ${rest.length} more`, () => more.replaceWith(...rest));
  return rest.length ? [...every.slice(0, CHIPS_AT_FIRST), more] : every;
}

/** The user's own columns. A flag is named only where it is set. */
function cells(response) {
  return data.columns.flatMap(({ name, kind, cells }) => {
    const cell = cells[response.row];
    if (cell === null || cell === false) return [];
    if (kind === "flag") return [isolated(name)];
    const isFraction = kind === "number" && !Number.isInteger(cell);
    const text = String(isFraction ? Number(cell.toPrecision(4)) : cell);
    return [element("span", {}, isolated(name), ": ", isolated(text))];
  });
}

function card(response) {
  const siblings = view.held.filter(({ prompt }) => prompt === response.prompt).length;
  const actions = element("footer", { className: "actions" });
  if (siblings > 1 && view.prompt === null) {
    const label = `Compare ${siblings} responses to this prompt`;
    actions.append(button("link", label, () => update(response.prompt)));
  }
  actions.append(element("span", { className: "id", title: "sample_id" }, response.id));
  return element(
    "article",
    { className: "card" },
    element("p", { className: "prompt" }, data.prompts[response.prompt]),
    element("div", { className: "response" }, ...response.blocks.map(turn)),
    element("footer", { className: "chips" }, ...chips(response)),
    element("footer", { className: "cells" }, ...cells(response)),
    actions,
  );
}

/** Once a card is laid out: scrolls a long response to its first mark, and links the other marks. */
function addReadingAids(card) {
  const [prompt, body, actions] = [".prompt", ".response", ".actions"].map((selector) =>
    card.querySelector(selector),
  );
  const isClipped = (box) => box.scrollHeight > box.clientHeight + 1;
  const marks = [...body.querySelectorAll("mark")];
  if (isClipped(body) && marks.length) {
    let place = 0;
    const next = button("link next", "", () => windTo((place + 1) % marks.length));
    const windTo = (wanted) => {
      place = wanted;
      showMark(body, marks[place]);
      card.classList.toggle("wound", body.scrollTop > 0);
      next.textContent = `Next mark (${place + 1} of ${marks.length})`;
    };
    windTo(0);
    if (marks.length > 1) actions.prepend(next);
  }
  card.classList.toggle("clipped", isClipped(body));
  if (isClipped(body) || isClipped(prompt)) {
    const toggle = button("link", "Show all", () => {
      toggle.textContent = card.classList.toggle("whole") ? "Show less" : "Show all";
      card.scrollIntoView({ block: "nearest" });
    });
    actions.prepend(toggle);
  }
}

// ---- The filters

function setCondition(axis, value) {
  const known = view.conditions.find((condition) => condition.axis === axis);
  if (known) known.value = value;
  else view.conditions.push({ axis, value });
  drawConditions();
  update();
}

function conditionControl(condition, place) {
  const { axis } = condition;
  const options = axis.values.map(({ label }, number) => option(label, number));
  const select = element("select", { ariaLabel: axis.title }, ...options, option("any", ""));
  select.value = condition.value ?? "";
  select.onchange = () => {
    condition.value = select.value === "" ? null : Number(select.value);
    update();
  };
  const controls = element("div", { className: "pair" }, select);
  if (place > 0) {
    const remove = () => {
      view.conditions.splice(place, 1);
      drawConditions();
      update();
    };
    controls.append(button("link", "remove", remove));
  }
  const className = `condition ${colourOf(axis.number)}`;
  return element("div", { className }, isolated(axis.title), controls);
}

function drawConditions() {
  byId("conditions").replaceChildren(...view.conditions.map(conditionControl));
  const others = view.group.axes.filter((axis) => !colourOf(axis.number));
  const options = others.map(({ number, title }) => option(`${number}. ${title}`, number));
  byId("add-axis").replaceChildren(option("Add another axis…", ""), ...options);
  byId("add-axis").hidden = !others.length;
}

function setColumnTest(column, test) {
  if (test) view.columnTests.set(column, test);
  else view.columnTests.delete(column);
  update();
}

function categoryControl(column, cells) {
  const nameOf = (cell) => (cell === null ? "(missing)" : String(cell) || "(empty)");
  const kinds = [...new Set(cells)].sort((a, b) =>
    nameOf(a).localeCompare(nameOf(b), "en", { numeric: true }),
  );
  const options = kinds.map((kind, place) => option(nameOf(kind), place));
  const select = element("select", { ariaLabel: column.name }, option("any", ""), ...options);
  select.onchange = () =>
    setColumnTest(column, select.value && ((cell) => cell === kinds[select.value]));
  return element("label", {}, isolated(column.name), select);
}

function rangeControl(column, cells) {
  const known = cells.filter((cell) => cell !== null);
  const [low, high] = [["from", Math.min], ["to", Math.max]].map(([word, extreme]) =>
    element("input", {
      type: "number",
      step: "any",
      ariaLabel: `${column.name} ${word}`,
      placeholder: known.length ? Number(extreme(...known).toPrecision(6)) : "",
    }),
  );
  // An empty field reads as NaN, which no cell is below or above.
  const isWithin = (cell) =>
    cell !== null && !(cell < low.valueAsNumber) && !(cell > high.valueAsNumber);
  low.oninput = high.oninput = () => setColumnTest(column, (low.value || high.value) && isWithin);
  const legend = element("legend", {}, isolated(column.name));
  return element("fieldset", {}, legend, element("div", { className: "pair" }, low, "to", high));
}

function textControl(column) {
  const input = element("input", { type: "search", ariaLabel: column.name, placeholder: "has" });
  const has = (cell) => cell !== null && cell.toLowerCase().includes(input.value.toLowerCase());
  input.oninput = () => setColumnTest(column, input.value && has);
  return element("label", {}, isolated(column.name), input);
}

/** Leaves only the condition that was clicked. */
function clearFilters() {
  view.conditions.length = 1;
  view.columnTests.clear();
  byId("search").value = "";
  const controls = data.columns.map((column) => {
    const control = { number: rangeControl, text: textControl }[column.kind] ?? categoryControl;
    return control(column, view.held.map(({ row }) => column.cells[row]));
  });
  byId("columns").replaceChildren(...controls);
  drawConditions();
  update();
}

// ---- The window

function showMore() {
  const shown = byId("cards").childElementCount;
  const cards = view.matches.slice(shown, shown + CARDS_AT_ONCE).map(card);
  byId("cards").append(...cards);
  cards.forEach(addReadingAids);
  byId("more").hidden = shown + cards.length === view.matches.length;
}

/** Shows what matches the filters or, given the number of a prompt, that prompt's responses. */
function update(prompt = null) {
  view.prompt = prompt;
  view.matches = view.held.filter(isMatch);
  const [{ axis, value }] = view.conditions;
  const label = value === null ? [] : [" · ", isolated(axis.values[value].label)];
  byId("explorer-title").replaceChildren(`${axis.number}. `, isolated(axis.title), ...label);
  byId("status").textContent = status();
  byId("one-prompt").hidden = prompt === null;
  byId("cards").replaceChildren();
  showMore();
  byId("results").scrollTop = 0;
}

function openExplorer(groupNumber, axisNumber, value) {
  view.group = data.groups[groupNumber];
  view.held = data.responses.filter(({ group }) => group === groupNumber);
  view.conditions = [{ axis: axisOf(axisNumber), value }];
  // On a phone the filters stand above the responses, and would push them out of sight.
  byId("filters").open = !matchMedia("(max-width: 56rem)").matches;
  byId("explorer").showModal();
  clearFilters();
}

function axisOf(number) {
  return view.group.axes.find((axis) => axis.number === number);
}

for (const share of document.querySelectorAll("button[data-axis]")) {
  const { group, axis, value } = share.dataset;
  share.disabled = false;
  share.onclick = () => openExplorer(Number(group), Number(axis), Number(value));
}
// An example has no size until it is opened, and so is scrolled to its first mark only then.
for (const details of document.querySelectorAll(".axis, .more")) {
  details.ontoggle = () => {
    for (const box of details.querySelectorAll(".response:has(mark)")) {
      showMark(box, box.querySelector("mark"));
    }
  };
}
byId("add-axis").onchange = ({ target }) => {
  const axis = axisOf(Number(target.value));
  setCondition(axis, axis.values.findIndex(({ isAbsence }) => !isAbsence));
};
byId("search").oninput = byId("back").onclick = () => update();
byId("clear").onclick = clearFilters;
byId("more").onclick = showMore;
byId("close").onclick = () => byId("explorer").close();
document.body.classList.add("has-script");
