// Helpers for building elements and writing numbers.
// Users' text only ever becomes text nodes: no file of this script parses a string as HTML.

const byId = (id) => document.getElementById(id);

/** Makes an element. Properties whose names have a dash become attributes. Empty children are skipped. */
function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") made.setAttribute(name, value);
    else made[name] = value;
  }
  made.append(...children.filter(Boolean));
  return made;
}

// Right-to-left text would otherwise reorder what stands beside it.
const isolated = (text) => element("bdi", {}, text);
const option = (text, value) => element("option", { value }, text);
const link = (href, ...children) => element("a", { href }, ...children);
const note = (...children) => element("p", { className: "note" }, ...children);

function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

function swatch(colour) {
  if (!colour) return null;
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

const counted = (number) => number.toLocaleString("en");
const several = (number, noun) => `${counted(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Writes a share, which is never rounded to 0% or 100% unless it is exactly that. */
function percent(share) {
  // As Python rounds the shares in the sentences.
  const whole = { maximumFractionDigits: 0, roundingMode: "halfEven" };
  const text = `${(100 * share).toLocaleString("en", whole)}%`;
  return share > 0 && share < 1 ? ({ "0%": "<1%", "100%": ">99%" }[text] ?? text) : text;
}

/** Writes a number with three significant digits, or as a whole number if that has more. */
function rounded(number) {
  const digits =
    Math.abs(number) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return number.toLocaleString("en", digits);
}
