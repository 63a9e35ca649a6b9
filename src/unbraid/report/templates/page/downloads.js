// Saves filtered responses as files.

function download(name, parts, type) {
  const address = URL.createObjectURL(new Blob(parts, { type }));
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

/** Returns the response's text, with a note in the place of anything that the page leaves out. */
function textWithItsCuts({ text, cuts }) {
  const withNote = (whole, [at, count]) =>
    `${whole.slice(0, at)} [${counted(count)} characters left out] ${whole.slice(at)}`;
  return cuts.reduceRight(withNote, text);
}

/** Returns a response's columns by name. A name that is taken gets a number. */
function recordOf(response) {
  const { row } = response;
  const record = new Map([
    ["row", row],
    ["sample_id", response.id],
    ["prompt", table.promptTexts[response.prompt]],
    ["response", textWithItsCuts(response)],
  ]);
  const add = (name, cell) =>
    record.has(name) ? add(`${name} (2)`, cell) : record.set(name, cell);
  for (const column of table.columns) add(column.name, cellAt(column, row));
  for (const [name, cell] of Object.entries(response.cells)) add(name, cell);
  for (const axis of axesOf(groupOf(row))) {
    const value = axis.values[valueOn(axis, row)];
    add(axis.name, !value ? null : axis.isYesOrNo ? !value.isAbsence : value.name);
  }
  return record;
}

/** Quotes a text, with an apostrophe before any that a spreadsheet would run as a formula. */
function csvCell(cell) {
  if (typeof cell !== "string") return String(cell ?? "");
  return `"${cell.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

const inTableOrder = (responses) => [...responses].sort((a, b) => a.row - b.row).map(recordOf);

function downloadJsonLines(responses) {
  const lines = inTableOrder(responses).map(
    (record) => `${JSON.stringify(Object.fromEntries(record))}\n`,
  );
  download("responses.jsonl", lines, "application/jsonl");
}

function downloadCsv(responses) {
  const records = inTableOrder(responses);
  const names = [...new Set(records.flatMap((record) => [...record.keys()]))];
  const rows = [names, ...records.map((record) => names.map((name) => record.get(name)))];
  // Without the byte-order mark, Excel takes UTF-8 for another encoding.
  download(
    "responses.csv",
    ["\ufeff", ...rows.map((cells) => `${cells.map(csvCell).join(",")}\r\n`)],
    "text/csv",
  );
}

function downloadRowNumbers(mask) {
  const rows = ["row"];
  mask.forEach((isMatch, row) => isMatch && rows.push(row));
  download("rows.csv", [rows.join("\n"), "\n"], "text/csv");
}
