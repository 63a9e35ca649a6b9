// The data in the page: every response's values, and the texts of some or all of them.
// `report/browsing/` packs it.

const table = {};

async function unpacked(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

async function loadTable() {
  const [data, planes, texts] = await Promise.all(["data", "cells", "texts"].map(unpacked));
  Object.assign(table, await data.json());
  table.planes = new Uint8Array(await planes.arrayBuffer());
  const { responses, prompts } = await texts.json();
  table.promptTexts = prompts;
  for (const response of responses) response.prompt = cellsOf(table.prompts)[response.row];
  table.held = responses.sort((a, b) => rankOf(a.row) - rankOf(b.row));
  table.isWhole = responses.length === table.size;
  table.isHeld = new Uint8Array(table.size);
  for (const { row } of responses) table.isHeld[row] = 1;
}

/** Returns a row's place in a random order. `report/browsing/sample.py` has the same function. */
function rankOf(row) {
  let rank = row + 1;
  rank = Math.imul(rank ^ (rank >>> 16), 0x85ebca6b);
  rank = Math.imul(rank ^ (rank >>> 13), 0xc2b2ae35);
  return (rank ^ (rank >>> 16)) >>> 0;
}

/** Returns a stored column's cells, which are put together from their bits on first use. */
function cellsOf(stored) {
  if (stored.array) return stored.array;
  const { first, bits, isFloat } = stored;
  const [width, wordsInACell] = [Math.ceil(table.size / 8), bits > 32 ? 2 : 1];
  const words = new (bits > 16 ? Uint32Array : bits > 8 ? Uint16Array : Uint8Array)(
    table.size * wordsInACell,
  );
  for (let bit = 0; bit < bits; bit++) {
    const plane = table.planes.subarray((first + bit) * width, (first + bit + 1) * width);
    const [word, shift] = [bit >> 5, bit & 31];
    for (let row = 0; row < table.size; row++) {
      words[row * wordsInACell + word] |= ((plane[row >> 3] >> (row & 7)) & 1) << shift;
    }
  }
  stored.array = isFloat ? new (bits > 32 ? Float64Array : Float32Array)(words.buffer) : words;
  return stored.array;
}

const columnCalled = (name) => table.columns.find((column) => column.name === name);
const holdsNumbers = (column) => !column.labels || typeof column.labels[0] === "number";

/** Returns one cell as the table has it, or null if it is empty. */
function cellAt(column, row) {
  const cell = cellsOf(column.cells)[row];
  if (column.labels) return column.labels[cell - 1] ?? null;
  if (Number.isNaN(cell)) return null;
  return column.cells.bits === 32 ? Number(cell.toPrecision(7)) : cell;
}

/** Returns a column of numbers, with NaN for an empty cell. */
function numbersOf(column) {
  if (!column.labels) return cellsOf(column.cells);
  if (!column.numbers) {
    const [cells, labels] = [cellsOf(column.cells), Float64Array.of(NaN, ...column.labels)];
    column.numbers = new Float64Array(table.size);
    for (let row = 0; row < table.size; row++) column.numbers[row] = labels[cells[row]];
  }
  return column.numbers;
}

function groupOf(row) {
  return table.groups.length > 1 ? cellAt(columnCalled("group"), row) : table.groups[0];
}

const axesOf = (group) => table.axes.filter((axis) => axis.group === group);
/** Returns 1 + each row's value on an axis, or 0 where it has none. */
const codesOn = (axis) => cellsOf(table.values[axis.number]);
const NO_VALUE = -1;
const valueOn = (axis, row) => codesOn(axis)[row] - 1;
const labelOf = (axis, value) => axis.values[value]?.label ?? "no value";
