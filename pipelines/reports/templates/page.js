// Links to the sections, links to the figures' SVG, and hints on content that scrolls.
const MIN_LINKED_SECTION_COUNT = 3;

function addSectionLinks() {
  const headings = [...document.querySelectorAll("h2")];
  if (headings.length < MIN_LINKED_SECTION_COUNT) return;
  for (const [index, heading] of headings.entries()) {
    heading.id ||= `section-${index + 1}`;
    const link = addElement(document.querySelector("nav"), "a", { href: `#${heading.id}`, textContent: heading.textContent });
    link.onclick = event => { // MLflow's frame has no URL that a fragment could be resolved against
      event.preventDefault();
      heading.scrollIntoView();
    };
  }
}

function addScrollHint(container) {
  const hint = Object.assign(document.createElement("p"), { className: "note scroll-hint", textContent: "Scroll sideways for more \u2192" });
  container.before(hint);
  const observer = new ResizeObserver(() => {
    hint.hidden = !container.classList.toggle("overflowing", container.scrollWidth > container.clientWidth + 1);
  });
  observer.observe(container);
  observer.observe(container.firstElementChild);
}

addSectionLinks();
document.querySelectorAll(".scroll").forEach(addScrollHint);
for (const figure of document.querySelectorAll("figure")) figure.querySelector("a[download]").href = figure.querySelector("img").src;
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(details => details.open = true));
