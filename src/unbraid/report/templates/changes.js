// Shows the responses behind a point of a plot, from the data that examples.py puts into the page.
// Users' text only ever becomes text nodes: nothing here parses a string as HTML.
"use strict";

const OWN_TURNS = ["prose", "code", "reasoning", "call", "gap"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** One turn of a response, with the places marked at which the axis shows. */
function turn([kind, runs], axis) {
  const block = element("div", OWN_TURNS.includes(kind) ? "own" : "environment");
  block.dataset.turn = kind;
  for (const run of runs) {
    if (typeof run === "number") {
      block.append(element("span", "gap", `${run.toLocaleString("en")} characters left out`));
    } else {
      block.append(run[1].includes(axis) ? element("mark", "", run[0]) : run[0]);
    }
  }
  return block;
}

function prompt({ row }) {
  return element("p", "prompt", data.prompts[data.responses[row].prompt]);
}

function card(view, side, shown, hasOwnPrompt) {
  const { blocks, facts } = data.responses[shown.row];
  const verdict = shown.has === null ? "" : shown.has ? "Has it · " : "Lacks it · ";
  return element(
    "div",
    side ? "v0" : "v1",
    element("bdi", "value", view.sides[side]),
    element("p", "facts", verdict, element("bdi", "", facts)),
    hasOwnPrompt ? prompt(shown) : "",
    element("div", "response", ...blocks.map((each) => turn(each, shown.has ? view.axis : null))),
  );
}

function pair(view, [how, ...both]) {
  const [first, second] = both.map(({ row }) => data.responses[row].prompt);
  const cards = both.map((shown, side) => card(view, side, shown, first !== second));
  const shared = first === second ? prompt(both[0]) : "";
  return element("section", "", element("h3", "", how), shared, element("div", "side", ...cards));
}

function show(view) {
  byId("reader-title").textContent = view.title;
  const pairs = view.pairs.map((each) => pair(view, each));
  const nothing = element("p", "", "There are no other responses to set these against.");
  byId("pairs").replaceChildren(...(pairs.length ? pairs : [nothing]));
  byId("reader").showModal();
  byId("reader").scrollTop = 0;
  for (const box of byId("pairs").querySelectorAll(".response")) {
    const below = box.querySelector("mark")?.offsetTop ?? 0;
    box.scrollTop = below < box.clientHeight * 0.7 ? 0 : below - box.clientHeight * 0.3;
  }
}

for (const point of document.querySelectorAll("[data-view]")) {
  const open = () => show(data.views[point.dataset.view]);
  point.addEventListener("click", open);
  // A point of a curve is no real button, so the keys that press one are handled here.
  point.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    open();
  });
}
byId("close").onclick = () => byId("reader").close();
byId("reader").onclick = ({ target }) => target === byId("reader") && byId("reader").close();
document.body.classList.add("has-script");
