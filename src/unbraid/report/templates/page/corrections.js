// A reader's corrections: kept in the browser, and saved as the file that `unbraid correct` takes.

let corrections = { axes: [], new_axes: [] };

// A notebook's frame has no storage, and some browsers have it turned off.
function withStorage(use) {
  try {
    // Chromium gives all files one storage, and another folder may hold the same table.
    use(localStorage, `unbraid ${table.id} ${location.pathname.replace(/[^/]*$/, "")}`);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

/** Reads the kept corrections, less those that the page shows by now, or whose axis is gone. */
function loadCorrections() {
  withStorage((storage, key) => (corrections = JSON.parse(storage.getItem(key)) ?? corrections));
  const axisOf = ({ group, axis, name }) =>
    axesOf(group).find((each) => each.number === axis && each.fittedName === name);
  corrections.axes = corrections.axes.filter(axisOf);
  for (const entry of corrections.axes) {
    const { name, checked } = axisOf(entry);
    if (entry.rename === name) entry.rename = null;
    for (const id in checked) if (entry.checked[id] === checked[id]) delete entry.checked[id];
  }
  corrections.new_axes = corrections.new_axes.filter(
    ({ name }) => !table.definedNames.includes(name),
  );
  showCount();
}

function keepCorrections() {
  corrections.axes = corrections.axes.filter(
    (each) => each.rename || each.drop || Object.keys(each.checked).length,
  );
  withStorage((storage, key) => storage.setItem(key, JSON.stringify(corrections)));
  showCount();
}

function showCount() {
  const count = listedCorrections().length;
  if (table.canBeCorrected)
    byId("corrections-count").textContent = count ? ` (${counted(count)})` : "";
}

const entryOf = (axis) =>
  corrections.axes.find((each) => each.group === axis.group && each.axis === axis.number);

function correct(axis, change) {
  if (!entryOf(axis)) {
    corrections.axes.push({
      group: axis.group,
      axis: axis.number,
      name: axis.fittedName,
      rename: null,
      drop: false,
      checked: {},
    });
  }
  change(entryOf(axis));
  keepCorrections();
}

/** Returns the buttons by which a reader says whether a response's value on an axis is right. */
function checkingControl(response, axis) {
  if (!axis.fittedName) return null;
  const value = valueOn(axis, response.row);
  const chosen = () => entryOf(axis)?.checked[response.id];
  const choose = (name) =>
    correct(axis, ({ checked }) =>
      name ? (checked[response.id] = name) : delete checked[response.id],
    );
  const earlier = response.id in axis.checked && element("span", {}, "Checked before.");
  const group = (...controls) => element("span", { className: "check" }, earlier, ...controls);
  if (axis.values.length !== 2 || value === NO_VALUE) {
    const options = axis.values.map(({ label, name }, n) =>
      option(n === value ? `right: ${label}` : `wrong, it is: ${label}`, name),
    );
    const select = element(
      "select",
      { onchange: () => choose(select.value) },
      option("not checked", ""),
      ...options,
    );
    select.value = chosen() ?? "";
    return group(element("label", {}, "Its label is ", select));
  }
  const names = [axis.values[value].name, axis.values[1 - value].name];
  const show = () =>
    buttons.forEach((each, n) => each.setAttribute("aria-pressed", chosen() === names[n]));
  const buttons = ["Right", "Wrong"].map((text, n) =>
    button(text, () => {
      choose(chosen() === names[n] ? null : names[n]);
      show();
    }),
  );
  show();
  // Bare, the buttons would seem to grade the response itself.
  return group(isolated(`The label “${labelOf(axis, value)}” is`), ...buttons);
}

/** Returns why a name cannot be that of an axis in one of these groups, or "". */
function faultOfName(name, groups, ownAxis = null) {
  if (!name) return "Type a name.";
  if (/^-?\d+$/.test(name) || ["drop", "code"].includes(name))
    return "That word has a meaning of its own. Take another.";
  const others = groups.flatMap(axesOf).filter((axis) => axis !== ownAxis);
  const taken = others.flatMap((axis) => [axis.name, entryOf(axis)?.rename]);
  taken.push(...(ownAxis ? corrections.new_axes.map((each) => each.name) : table.definedNames));
  return taken.includes(name) ? "Another axis has that name." : "";
}

/** Calls `take` with a form's name, unless the name has a fault. */
function onNamed(form, faultOf, take) {
  const input = form.querySelector("input");
  const submit = () => {
    input.setCustomValidity(faultOf(input.value.trim()));
    if (input.reportValidity()) take(input.value.trim());
  };
  input.oninput = () => input.setCustomValidity("");
  input.onkeydown = ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) submit();
  };
  form.querySelector("button").onclick = submit;
}

/** Connects the form by which the axis in view is renamed or dropped. */
function drawNaming(form) {
  const axis = table.axes.find((each) => each.view === here.view);
  const [drop, status] = [form.querySelector(".drop"), form.querySelector("[role=status]")];
  const show = () => {
    const entry = entryOf(axis);
    const said = entry?.drop
      ? "It will be dropped. "
      : entry?.rename
        ? `It will be called “${entry.rename}”. `
        : "";
    drop.setAttribute("aria-pressed", Boolean(entry?.drop));
    status.replaceChildren(
      ...(said ? [isolated(said), link("#corrections", "Save your corrections.")] : []),
    );
  };
  onNamed(
    form,
    (name) => faultOfName(name, [axis.group], axis),
    (name) => {
      correct(axis, (entry) =>
        Object.assign(entry, { rename: name === axis.name ? null : name, drop: false }),
      );
      show();
    },
  );
  drop.onclick = () => {
    correct(axis, (entry) => (entry.drop = !entry.drop));
    show();
  };
  show();
}

/** Offers to start an axis whenever some text of a response is selected. */
function followSelections() {
  const [bar, quote] = [byId("new-axis"), byId("selected")];
  const status = bar.querySelector("[role=status]");
  document.addEventListener("selectionchange", () => {
    const selection = getSelection();
    const boxOf = (node) =>
      (node instanceof Element ? node : node?.parentElement)?.closest(".response");
    const [box, text] = [boxOf(selection.anchorNode), selection.toString().trim()];
    if (!box) return;
    bar.hidden = !text;
    if (!text) return;
    status.replaceChildren();
    // A triple click ends the selection at the start of whatever comes next.
    const range = selection.getRangeAt(0).cloneRange();
    if (!box.contains(range.endContainer)) range.setEnd(box, box.childNodes.length);
    if (!box.contains(range.startContainer)) range.setStart(box, 0);
    const pieces = range.cloneContents();
    for (const gap of pieces.querySelectorAll(".gap")) gap.replaceWith(" ");
    for (const turn of pieces.querySelectorAll("[data-turn]")) turn.append("\n");
    quote.textContent = pieces.textContent.trim();
  });
  onNamed(
    bar,
    (name) => faultOfName(name, table.groups),
    (name) => {
      if (!corrections.new_axes.some((each) => each.name === name))
        corrections.new_axes.push({ name, examples: [] });
      const { examples } = corrections.new_axes.find((each) => each.name === name);
      if (!examples.includes(quote.textContent)) examples.push(quote.textContent);
      keepCorrections();
      status.replaceChildren("Added. ", link("#corrections", "Save your corrections."));
    },
  );
  byId("no-new-axis").onclick = () => (bar.hidden = true);
}

/** Returns each correction as some nodes that describe it, and a function that undoes it. */
function listedCorrections() {
  const onAxes = corrections.axes.flatMap((entry) => {
    const axis = axesOf(entry.group).find((each) => each.number === entry.axis);
    const named = () => link(`#${axis.view}`, isolated(axis.title));
    const checks = Object.entries(entry.checked).map(([id, name]) => {
      const value = axis.values.findIndex((each) => each.name === name);
      const filter = changed("", { about: `${axis.number}.${value}` });
      return [
        [
          link(addressOf(`response/${id}`, filter), `Response ${id}`),
          ", on ",
          named(),
          ": ",
          isolated(labelOf(axis, value)),
        ],
        () => delete entry.checked[id],
      ];
    });
    if (entry.drop) return [[["Drop ", named()], () => (entry.drop = false)], ...checks];
    if (entry.rename)
      return [
        [["Rename ", named(), " to ", isolated(`“${entry.rename}”`)], () => (entry.rename = null)],
        ...checks,
      ];
    return checks;
  });
  const added = corrections.new_axes.map((each) => [
    [
      "Start the axis ",
      isolated(`“${each.name}”`),
      " from ",
      isolated(each.examples.map((text) => `«${text}»`).join(" and ")),
    ],
    () => corrections.new_axes.splice(corrections.new_axes.indexOf(each), 1),
  ]);
  return [...onAxes, ...added];
}

/** Returns the folder that this file is in, or a placeholder if that is not known. */
function folderOfThePage() {
  if (!table.isInItsFolder) return "FOLDER";
  if (location.protocol !== "file:" || !/\/(report|axes|comparison)\.html$/.test(location.pathname))
    return "FOLDER";
  return decodeURIComponent(location.pathname)
    .replace(/\/[^/]*$/, "")
    .replace(/^\/([A-Za-z]:)/, "$1");
}

const quotedForAShell = (text) =>
  /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

function drawCorrections() {
  const items = listedCorrections().map(([nodes, undo]) => {
    const take = () => {
      undo();
      keepCorrections();
      drawCorrections();
      here.section.querySelector("h1").focus();
    };
    return element("li", {}, ...nodes, " ", button("Undo", take));
  });
  byId("pending").replaceChildren(...items);
  byId("saving").hidden = !items.length;
  byId("nothing-pending").hidden = Boolean(items.length);
  const text = JSON.stringify({ ...table.stamp, ...corrections }, null, 2);
  // A browser renames a file whose name is taken, and the command would then take in the older one.
  const digest = [...text].reduce((sum, letter) => rankOf(sum ^ letter.codePointAt(0)), 0);
  const name = `corrections-${digest.toString(36)}.json`;
  byId("save").onclick = () => download(name, [text], "application/json");
  byId("command").textContent =
    `unbraid correct ${quotedForAShell(folderOfThePage())} ~/Downloads/${name}`;
}
