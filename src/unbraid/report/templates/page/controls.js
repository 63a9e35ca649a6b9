// The controls that edit the filter. They are built once, so that typing is never interrupted.

const ANY = "any"; // the value of an option. Every other one begins with "=".
const syncs = []; // functions that make a control show the current filter

/** Shows the current filter with these changes. It then no longer stands for a plot's point. */
function edit(changes, control) {
  go(withFilter(changed(here.filter, { ...changes, point: null })), control);
}

const cleared = (keys) => Object.fromEntries(keys.map((key) => [key, null]));

/** Returns the keys that must go when a column's condition changes or goes. */
function keysThatGoWith(column) {
  const own = keysOf(column.name);
  const ofAxes = [...here.filter.keys()].filter((key) => /^(axis\..*|about|has|among)$/.test(key));
  return [
    ...own,
    ...own.map((key) => `vs.${key}`),
    ...(column.name === "group" && table.groups.length > 1 ? ofAxes : []),
  ];
}

function choiceOf(column, key, label, changesFor) {
  const options = column.labels.map((each) => option(String(each), `=${each}`));
  const hasEmptyCells = key.startsWith("is.") && cellsOf(column.cells).includes(0);
  const select = element(
    "select",
    { "aria-label": label },
    option("any", ANY),
    ...options,
    hasEmptyCells && option("(empty)", "="),
  );
  select.onchange = () =>
    edit(changesFor(select.value === ANY ? null : select.value.slice(1)), select);
  syncs.push((filter) => {
    const [text, ...others] = filter.getAll(key);
    select.value =
      text === undefined ? ANY : `=${text && holdsNumbers(column) ? Number(text) : text}`;
    if (others.length || filter.has(`invert.${column.name}`)) select.selectedIndex = -1;
  });
  return select;
}

function typed(key, properties, changesFor = (text) => ({ [key]: text })) {
  const input = element("input", properties);
  input.oninput = () => edit(changesFor(input.value || null), input);
  syncs.push((filter) => {
    if (lastControl !== input) input.value = filter.get(key) ?? "";
  });
  return input;
}

function columnControl(column) {
  const { name } = column;
  const title = element("span", { "aria-hidden": "true" }, isolated(name));
  if (column.control === "choice") {
    const select = choiceOf(column, `is.${name}`, name, (text) => ({
      ...cleared(keysThatGoWith(column)),
      [`is.${name}`]: text,
    }));
    return element("div", { className: "control" }, title, select);
  }
  const [from, to] = ["from", "to"].map((end) => {
    const [key, label] = [`${end}.${name}`, `${name} ${end}`];
    const changesFor = (text) => ({ [`is.${name}`]: null, [`invert.${name}`]: null, [key]: text });
    if (!holdsNumbers(column)) return choiceOf(column, key, label, changesFor);
    return typed(
      key,
      { type: "number", step: "any", placeholder: end, "aria-label": label },
      changesFor,
    );
  });
  return element(
    "div",
    { className: "control" },
    title,
    element("span", { className: "range" }, from, to),
  );
}

/** The axis is added by a button, since the arrow keys change a list's choice at each press. */
function axisControl() {
  const select = element("select", { "aria-label": "Another axis" });
  const add = button("Add", () => {
    if (select.value) edit(Object.fromEntries([select.value.split("=")]), {});
    select.value = "";
  });
  const control = element(
    "div",
    { className: "control wide" },
    element("span", { "aria-hidden": "true" }, "another axis"),
    element("span", { className: "range" }, select, add),
  );
  let group;
  syncs.push((filter) => {
    if (group === (group = groupIn(filter))) return;
    const options = axesOf(group).flatMap((axis) => {
      const values = [...axis.values.keys()].sort(
        (a, b) => axis.values[a].isAbsence - axis.values[b].isAbsence,
      );
      return values.map((value) =>
        option(`${axis.number}. ${describedValue(axis, value)}`, `axis.${axis.number}=${value}`),
      );
    });
    select.replaceChildren(option("choose one…", ""), ...options);
    control.hidden = !options.length;
  });
  return control;
}

function buildControls() {
  const search = typed("text", { type: "search", "aria-label": "Text or id" });
  const text = element(
    "div",
    { className: "control wide" },
    element("span", { "aria-hidden": "true" }, "text in a response or its prompt, or an id"),
    search,
  );
  byId("controls").append(text, axisControl(), ...table.columns.map(columnControl));
}

function drawControls(filter) {
  for (const sync of syncs) sync(filter);
  const chips = conditionsIn(filter).map(({ keys, label, colour, column }) => {
    const remove = () => edit(cleared(column ? keysThatGoWith(column) : keys), {});
    return element(
      "span",
      { className: "chip" },
      swatch(colour),
      isolated(label),
      button("×", remove, { "aria-label": `Remove ${label}` }),
    );
  });
  byId("conditions").replaceChildren(...chips);
}
