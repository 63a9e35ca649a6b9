// Plots over levels, from the data of `report/changes/plots.py`: curves, or a row for each level.

const NEUTRAL = "#3d4650";
const CURVE_HEIGHT = 260;
const ROW_HEIGHT = 40;
const WIDEST_DODGE = 4; // pixels between the dots of two runs in one window
const FORMATS = { share: percent, words: (value) => counted(Math.round(value)), number: rounded };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Returns about `count` round numbers that span the range. */
function ticksOver(lowest, highest, count) {
  const least = (highest - lowest || 1) / count;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= least * 0.999);
  const first = Math.floor(lowest / step + 1e-9);
  const last = Math.max(first + 1, Math.ceil(highest / step - 1e-9));
  return Array.from({ length: last - first + 1 }, (_, n) =>
    Number(((first + n) * step).toPrecision(12)),
  );
}

const scale =
  ([from, to], [start, end]) =>
  (value) =>
    start +
    (end - start) * (to === from ? 0.5 : Math.min(1, Math.max(0, (value - from) / (to - from))));
const ends = (ticks) => [ticks[0], ticks.at(-1)];

/** Returns a plot's points. `id` is how an address names one. */
function pointsOf(plot, number) {
  return plot.lines.flatMap((line, lineNumber) =>
    line.points.map(([window, value, low, high, prompts, responses]) => ({
      ...{
        id: `${number}.${lineNumber}.${window}`,
        plot,
        line,
        lineNumber,
        window: plot.windows[window],
      },
      ...{
        value,
        low,
        high,
        prompts,
        responses,
        colour: line.colour ?? plot.windows[window].colour,
      },
    })),
  );
}

function described({ plot, line, window, value, low, high, prompts, responses, colour }) {
  const format = FORMATS[plot.unit];
  const count = `${responses ? `${several(responses, "response")} to ` : ""}${several(prompts, "prompt")}`;
  const where = [line.name, window.label].filter(Boolean).join(", ");
  return [
    swatch(colour),
    isolated(where),
    `: ${format(value)} (${format(low)} to ${format(high)}), from ${count}`,
  ].filter(Boolean);
}

/** Returns nodes that describe the point which the filter stands for, or null. */
function pointInWords(filter) {
  const point = (table.plots[here.view] ?? [])
    .flatMap(pointsOf)
    .find(({ id }) => id === filter.get("point"));
  // Once the table has grown, the id in a bookmark may be that of other steps than its filter.
  const isKept = ([key, text]) => key === "show" || filter.getAll(key).includes(text);
  return point && [...filterOfPoint(point)].every(isKept) ? described(point) : null;
}

function filterOfPoint({ plot, line, window }) {
  return new URLSearchParams([plot.query, line.query, window.query].filter(Boolean).join("&"));
}

function addressOfPoint(point) {
  const [filter, { id }] = [filterOfPoint(point), point];
  return withFilter(changed(filter, { point: id, ...(otherSide(filter) && { show: "pairs" }) }));
}

/** Draws lines over the levels, and gives each point its pixel. */
function curves(plot, points, width) {
  const [left, right, top, bottom] = [52, width - 12, 10, CURVE_HEIGHT - 42];
  const strong = plot.lines.filter(({ isFaint }) => !isFaint);
  const banded = strong.length === 1 ? strong[0] : null; // several bands would hide each other
  const values = [
    0,
    ...points.flatMap((each) => (each.line === banded ? [each.low, each.high] : [each.value])),
    ...plot.segments.map((each) => each[2]),
  ];
  const ticks = ticksOver(Math.min(...values), Math.max(...values), 4);
  const places = plot.windows.map(({ x }) => x);
  // Runs often have the same value. Side by side within their window, each dot can be seen and hit.
  const dodge = Math.min(WIDEST_DODGE, (right - left) / places.length / (plot.lines.length + 1));
  const margin = (dodge * plot.lines.length) / 2 + 4;
  const span = [...places, ...plot.segments.flatMap((each) => each.slice(0, 2)), ...plot.dates];
  const range = [Math.min(...span), Math.max(...span)];
  const [x, y] = [scale(range, [left + margin, right - margin]), scale(ends(ticks), [bottom, top])];
  for (const point of points) {
    point.x = Math.round(
      x(point.window.x) + dodge * (point.lineNumber - (plot.lines.length - 1) / 2),
    );
    point.y = Math.round(y(point.value));
  }
  const text = (at, height, anchor, words) =>
    shape("text", { x: at, y: height, "text-anchor": anchor }, words);
  const shapes = ticks.flatMap((tick) => [
    shape("line", { class: tick ? "rule" : "zero", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    text(left - 6, y(tick) + 4, "end", FORMATS[plot.unit](tick)),
  ]);
  if (plot.hasNumbers) {
    const inside = ticksOver(...range, Math.max(4, width / 130)).filter(
      (tick) => tick >= range[0] && tick <= range[1],
    );
    const arePlacesWhole = range[1] - range[0] >= 3;
    for (const tick of inside.filter((each) => !arePlacesWhole || Number.isInteger(each))) {
      shapes.push(
        text(
          x(tick),
          bottom + 18,
          x(tick) > right - 25 ? "end" : "middle",
          tick.toLocaleString("en", { maximumSignificantDigits: 12 }),
        ),
      );
    }
  } else {
    const short = ({ label }) =>
      label.length > width / 18 ? `${label.slice(0, width / 18)}…` : label;
    shapes.push(
      text(left, bottom + 18, "start", short(plot.windows[0])),
      text(right, bottom + 18, "end", short(plot.windows.at(-1))),
    );
  }
  shapes.push(text((left + right) / 2, bottom + 36, "middle", plot.column));
  for (const [from, to, mean] of plot.segments)
    shapes.push(shape("line", { class: "mean", x1: x(from), x2: x(to), y1: y(mean), y2: y(mean) }));
  for (const date of plot.dates)
    shapes.push(shape("line", { class: "date", x1: x(date), x2: x(date), y1: top, y2: bottom }));
  for (const line of [...plot.lines].sort((a, b) => b.isFaint - a.isFaint)) {
    const own = points.filter((point) => point.line === line);
    const along = (some, key) => some.map((point) => `${point.x},${y(point[key])}`).join(" ");
    const group = shape("g", {
      class: line.isFaint ? "line faint" : "line",
      color: line.colour ?? NEUTRAL,
      "data-line": plot.lines.indexOf(line),
    });
    if (line === banded)
      group.append(
        shape("polygon", { points: `${along(own, "high")} ${along([...own].reverse(), "low")}` }),
      );
    group.append(
      shape("polyline", { points: along(own, "value") }),
      ...own.map((point) => dot(point, plot.lines.length > 6 ? 2.5 : 3.5)),
    );
    shapes.push(group);
  }
  return [shapes, CURVE_HEIGHT];
}

/** Draws a row for each point, with its name above it, and gives each point its pixel. */
function rows(plot, points, width) {
  const values = [0, ...points.flatMap(({ low, high }) => [low, high])];
  const ticks = ticksOver(
    Math.min(...values),
    Math.max(...values),
    Math.max(2, Math.min(6, width / 130)),
  );
  const [x, bottom] = [scale(ends(ticks), [8, width - 8]), points.length * ROW_HEIGHT + 6];
  const shapes = ticks.flatMap((tick, n) => [
    shape("line", { class: tick ? "rule" : "zero", x1: x(tick), x2: x(tick), y1: 20, y2: bottom }),
    shape(
      "text",
      {
        x: x(tick),
        y: bottom + 16,
        "text-anchor": !n ? "start" : n === ticks.length - 1 ? "end" : "middle",
      },
      FORMATS[plot.unit](tick),
    ),
  ]);
  points.forEach((point, n) => {
    [point.x, point.y] = [Math.round(x(point.value)), n * ROW_HEIGHT + 29];
    const name = [plot.lines.length > 1 && point.line.name, point.window.label]
      .filter(Boolean)
      .join(", ");
    const short = name.length > width / 8 - 8 ? `${name.slice(0, width / 8 - 8)}…` : name;
    shapes.push(
      shape(
        "text",
        { class: "name", x: 12, y: point.y - 12 },
        `\u2068${short}\u2069: ${FORMATS[plot.unit](point.value)}`,
      ),
      shape(
        "g",
        { color: point.colour ?? NEUTRAL },
        shape("line", { class: "stem", x1: x(0), x2: point.x, y1: point.y, y2: point.y }),
        shape("line", {
          class: "interval",
          x1: x(point.low),
          x2: x(point.high),
          y1: point.y,
          y2: point.y,
        }),
        dot(point, 6),
      ),
    );
  });
  return [shapes, bottom + 24];
}

const dot = (point, radius) =>
  shape("circle", { class: "dot", cx: point.x, cy: point.y, r: radius, "data-point": point.id });

/** Returns the point nearest to a pixel. Where several share that place, the one after `current`. */
function nearest(points, x, y, current) {
  const distance = (point) => Math.hypot(point.x - x, point.y - y);
  const best = points.reduce((one, other) => (distance(other) < distance(one) ? other : one));
  const together = points.filter((point) => point.x === best.x && point.y === best.y);
  return together[(together.findIndex(({ id }) => id === current) + 1) % together.length];
}

/** Returns the point that an arrow key leads to. */
function neighbour(points, point, key) {
  const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[key];
  const { plot } = point;
  if (plot.isCurve && ["ArrowUp", "ArrowDown"].includes(key)) {
    const away = (other) => Math.abs(other.window.x - point.window.x);
    return (
      points
        .filter((other) => other.lineNumber === point.lineNumber + step)
        .sort((a, b) => away(a) - away(b))[0] ?? point
    );
  }
  const along = plot.isCurve ? points.filter(({ line }) => line === point.line) : points;
  return (
    (key === "Home"
      ? along[0]
      : key === "End"
        ? along.at(-1)
        : along[along.indexOf(point) + step]) ?? point
  );
}

function drawPlot(figure, plot, number) {
  const area = figure.querySelector(".area");
  const [points, width] = [pointsOf(plot, number), area.clientWidth];
  const [shapes, height] = (plot.isCurve ? curves : rows)(plot, points, width);
  const [chosen, ring] = ["chosen", "ring"].map((name) =>
    shape("circle", { class: name, r: 9, visibility: "hidden" }),
  );
  const picture = shape("svg", { width, height, "aria-hidden": "true" }, ...shapes, chosen, ring);
  const tip = element("div", { className: "tip", role: "status" });
  area.replaceChildren(picture, tip);
  const circle = (made, point) => {
    made.setAttribute("visibility", point ? "visible" : "hidden");
    if (point) for (const name of ["x", "y"]) made.setAttribute(`c${name}`, point[name]);
  };
  const selected = () => points.find(({ id }) => id === here.filter.get("point"));
  let active = null;
  const show = (point) => {
    circle(ring, (active = point));
    tip.replaceChildren(...(point ? described(point) : []));
    for (const line of picture.querySelectorAll(".line"))
      line.classList.toggle("active", Number(line.dataset.line) === point?.lineNumber);
    if (!point) return;
    tip.style.left = `${Math.max(0, Math.min(width - tip.offsetWidth, point.x - tip.offsetWidth / 2))}px`;
    tip.style.top = `${point.y > tip.offsetHeight + 16 ? point.y - tip.offsetHeight - 14 : point.y + 14}px`;
  };
  const under = ({ clientX, clientY }) => {
    const { left, top } = picture.getBoundingClientRect();
    return nearest(
      points,
      Math.round(clientX) - Math.round(left),
      Math.round(clientY) - Math.round(top),
      selected()?.id,
    );
  };
  figure.showSelection = () => circle(chosen, selected());
  area.onpointermove = (event) => show(under(event));
  area.onpointerleave = area.onblur = () => show(null);
  area.onfocus = () => show(active ?? selected() ?? points[0]);
  area.onclick = (event) => {
    show(under(event));
    go(addressOfPoint(active));
  };
  area.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const point = active ?? selected() ?? points[0];
    if (["Enter", " "].includes(event.key)) go(addressOfPoint(point));
    else if (/^(Arrow.*|Home|End)$/.test(event.key)) show(neighbour(points, point, event.key));
    else return;
    event.preventDefault();
  };
  figure.drawnAt = width;
}

function figureOf(plot) {
  const keys = plot.lines
    .filter(({ name }) => name)
    .map(({ name, colour }) =>
      element("span", { className: "key" }, swatch(colour), isolated(name)),
    );
  const label = `${plot.title}. Arrow keys move between the points, and Enter opens one.`;
  return element(
    "figure",
    { className: "plot" },
    element("figcaption", {}, element("b", {}, isolated(plot.title)), ...keys),
    element("div", { className: "area", tabIndex: 0, role: "application", "aria-label": label }),
  );
}

/** Draws the current view's plots, unless they have been drawn at this width. */
function drawPlots() {
  const [box, plots] = [here.section.querySelector(".plots"), table.plots[here.view] ?? []];
  if (box && !box.childElementCount) box.append(...plots.map(figureOf));
  plots.forEach((plot, number) => {
    const figure = box.children[number];
    if (figure.drawnAt !== figure.querySelector(".area").clientWidth)
      drawPlot(figure, plot, number);
    figure.showSelection();
  });
}
