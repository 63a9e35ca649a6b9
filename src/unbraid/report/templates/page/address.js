// The address in the browser's bar, which alone decides what is shown, and the reader's place in it.

// A view's name, its section, and its filter: the address's own, or else the section's first one.
const here = { view: null, section: null, filter: null };
// What a history entry remembers beside its address.
let place = {};
let lastControl = null;

// A notebook's frame has no address bar, and Firefox lets it keep only a state in its history.
const isInAFrame = location.protocol === "about:";
const currentAddress = () => (isInAFrame ? (history.state?.address ?? "") : location.hash);

const addressOf = (view, filter) => `#${view}?${filter}`;
const withFilter = (filter) => addressOf(here.view, filter);

function readAddress() {
  const [view, ...query] = currentAddress().slice(1).split("?");
  const name = view.startsWith("response/") ? "response" : view || "overview";
  const sections = [...document.querySelectorAll("[data-view]")];
  const called = (wanted) => sections.find((each) => each.dataset.view === wanted);
  here.view = view;
  here.section = called(name) ?? called("missing");
  here.filter = new URLSearchParams(
    query.length ? query.join("?") : (here.section.dataset.filter ?? ""),
  );
}

function rememberPlace() {
  const open = [...here.section.querySelectorAll("details")].map((each) => each.open);
  const focus = document.activeElement?.getAttribute("href");
  place = { ...place, y: scrollY, open, focus };
  history.replaceState(place, "");
}

function restorePlace() {
  place = history.state ?? {};
  lastControl = null;
  draw();
  here.section
    .querySelectorAll("details")
    .forEach((each, n) => (each.open = place.open?.[n] ?? each.open));
  windAll();
  const links = [...here.section.querySelectorAll("a")];
  links.find((each) => each.getAttribute("href") === place.focus)?.focus({ preventScroll: true });
  scrollTo(0, place.y ?? 0);
  if (place.y === undefined) showWhatWasAskedFor();
}

/** Shows another address. Changes in a row by one `control`, such as typing, share a history entry. */
function go(address, control = null) {
  const [section, view, y] = [here.section, here.view, scrollY];
  if (address === currentAddress()) return control || showWhatWasAskedFor();
  const url = isInAFrame ? undefined : address;
  if (control && control === lastControl) history.replaceState({ address }, "", url);
  else {
    rememberPlace();
    history.pushState({ address }, "", url);
  }
  [place, lastControl] = [{ address }, control];
  const hadFocus = document.activeElement;
  draw();
  windAll();
  const isElsewhere = here.section !== section || here.view !== view;
  scrollTo(0, isElsewhere ? 0 : y);
  if (isElsewhere && !control) here.section.querySelector("h1").focus({ preventScroll: true });
  else if (!hadFocus.isConnected) byId("reader-title").focus({ preventScroll: true });
  if (!control) showWhatWasAskedFor();
}

/** Scrolls to a single response's first mark, or to the responses that the address filters. */
function showWhatWasAskedFor() {
  if (here.section.dataset.view === "response") {
    firstMark(byId("single"))?.scrollIntoView({ block: "nearest" });
  } else if (currentAddress().includes("?") && here.section.contains(byId("reader"))) {
    // The first responses if they fit, and in any case the title above their counts.
    for (const id of ["first-responses", "reader-title"])
      byId(id).scrollIntoView({ block: "nearest" });
  }
}

function followAddresses() {
  history.scrollRestoration = "manual";
  if (!location.hash && location.pathname.endsWith("/comparison.html")) {
    history.replaceState(history.state, "", "#changes");
  }
  addEventListener("popstate", restorePlace);
  addEventListener("click", (event) => {
    const address = event.target.closest("a")?.getAttribute("href");
    if (!address?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(address);
  });
  // Browsers limit how often a page may write to its history.
  let timer;
  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(rememberPlace, 150);
  };
  addEventListener("scroll", soon);
  addEventListener("toggle", soon, true);
  restorePlace();
}
