// Shows the view that the address names, and sorts and searches the list of axes.

function drawAxisList() {
  const [sort, wanted] = [
    here.filter.get("sort") ?? "order",
    (here.filter.get("find") ?? "").trim().toLowerCase(),
  ];
  if (!byId("sort")) return;
  byId("sort").value = sort;
  if (lastControl !== byId("find")) byId("find").value = here.filter.get("find") ?? "";
  const nameOf = (item) => item.querySelector(".title").textContent.replace(/^\W+/, "");
  const size = (item) => Number(item.dataset[sort] ?? 0);
  const order = (a, b) =>
    (sort === "name" ? nameOf(a).localeCompare(nameOf(b)) : size(b) - size(a)) ||
    b.dataset.order - a.dataset.order;
  let shown = 0;
  for (const list of here.section.querySelectorAll(".axes")) {
    const items = [...list.children].sort(order);
    if (items.some((item, n) => item !== list.children[n])) list.replaceChildren(...items);
    list.classList.toggle("nested", sort === "order" && !wanted);
    for (const item of items)
      item.hidden = !item.querySelector(".name").textContent.toLowerCase().includes(wanted);
    shown += items.filter(({ hidden }) => !hidden).length;
  }
  const inTheTexts = link(
    addressOf("responses", changed("", { text: wanted })),
    "Search the responses for it.",
  );
  byId("found").replaceChildren(
    ...(wanted
      ? [
          `${shown === 1 ? "1 axis has" : `${shown} axes have`} that in its name or its example. `,
          inTheTexts,
        ]
      : []),
  );
}

function draw() {
  readAddress();
  const { section } = here;
  const name = section.dataset.view;
  for (const each of document.querySelectorAll("[data-view]")) each.hidden = each !== section;
  for (const each of document.querySelectorAll("nav a")) {
    each.setAttribute(
      "aria-current",
      each.getAttribute("href") === (section.dataset.under ?? `#${name}`) ? "page" : "false",
    );
  }
  document.title = `${section.querySelector("h1").textContent.slice(0, 80)} · ${byId("brand").textContent}`;
  if (byId("new-axis")) byId("new-axis").hidden = true;
  if (name === "overview") drawAxisList();
  if (name === "response") drawSingle();
  if (name === "corrections") drawCorrections();
  const [naming, slot] = [".naming", ".slot"].map((selector) => section.querySelector(selector));
  if (naming) drawNaming(naming);
  if (slot) slot.hidden = slot.matches(".on-demand") && !here.filter.size;
  if (slot && !slot.hidden) drawReader(slot);
  drawPlots();
}

async function start() {
  await loadTable();
  loadCorrections();
  buildControls();
  for (const key of ["sort", "find"]) {
    byId(key)?.addEventListener("input", ({ target }) =>
      go(withFilter(changed(here.filter, { [key]: target.value || null })), target),
    );
  }
  byId("search").onkeydown = ({ key, isComposing, target }) => {
    const text = target.value.trim();
    if (key !== "Enter" || isComposing) return;
    const isAnId = table.held.some(({ id }) => id === text);
    go(isAnId ? `#response/${text}` : addressOf("responses", changed("", { text: text || null })));
    target.value = "";
  };
  if (table.canBeCorrected) followSelections();
  // Another tab of this report has made a correction, which the next one here must not erase.
  addEventListener("storage", () => {
    loadCorrections();
    if (here.view === "corrections") drawCorrections();
  });
  byId("filters").open = matchMedia("(min-width: 50rem)").matches;
  addEventListener("resize", drawPlots);
  document.body.classList.add("is-ready");
  followAddresses();
}

start();
