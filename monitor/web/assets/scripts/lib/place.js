// The reader's place: scrolling and focus. It outlasts a new drawing, and comes back with the Back button.

const CONTROLS = "a, button, input, select, summary, textarea, [tabindex]";
const places = new Map();
/** Names the present entry of the browser's history. */
let visit;

history.scrollRestoration = "manual";

const inMain = (selector) => [...document.querySelectorAll(`main :is(${selector})`)];
const controlKey = (control) => control.dataset.focus ?? control.getAttribute("href") ?? control.textContent;
const controlsLike = (key) => inMain(CONTROLS).filter((control) => controlKey(control) === key);
const scrollers = () => [document.scrollingElement, ...inMain("[data-scroll]")];
const landmarksOf = (scroller) =>
  inMain("[data-place]").filter((it) => (it.closest("[data-scroll]") ?? document.scrollingElement) === scroller);
const topIn = (scroller, element) =>
  element.getBoundingClientRect().top -
  (scroller === document.scrollingElement ? 0 : scroller.getBoundingClientRect().top);

/** Before a view is drawn. A failed view has no place, and the one before it is kept. */
function beginVisit(failed) {
  if (visit && !failed) places.set(visit, presentPlace());
  if (!history.state) history.replaceState(Math.random(), "");
  visit = history.state;
}

function presentPlace() {
  const focused = document.activeElement;
  const key = inMain(CONTROLS).includes(focused) ? controlKey(focused) : null;
  const scrolled = scrollers().map((scroller) => {
    // What is nearest to the top edge stays where it is, however much is added above it.
    const marks = scroller.scrollTop ? landmarksOf(scroller).map((it) => [it.dataset.place, topIn(scroller, it)]) : [];
    const nearest = sortedWith(marks, ([, top]) => (top < 0 ? innerHeight - top : top), 1).slice(0, 5);
    return [scroller.dataset.scroll, { top: scroller.scrollTop, left: scroller.scrollLeft, nearest }];
  });
  return { scrolled: new Map(scrolled), key, nth: key == null ? -1 : controlsLike(key).indexOf(focused) };
}

function restorePlace() {
  const { scrolled, key, nth } = places.get(visit) ?? { scrolled: new Map() };
  if (key != null && !document.activeElement.closest("header")) controlsLike(key)[nth]?.focus({ preventScroll: true });
  for (const scroller of scrollers()) {
    const { top = 0, left = 0, nearest = [] } = scrolled.get(scroller.dataset.scroll) ?? {};
    scroller.scrollTo(left, top);
    const marks = new Map(nearest.length ? landmarksOf(scroller).map((it) => [it.dataset.place, it]) : []);
    const [mark, was] = nearest.find(([name]) => marks.has(name)) ?? [];
    if (mark) scroller.scrollBy(0, topIn(scroller, marks.get(mark)) - was);
  }
}
