// Follows the page's own links: #region=NAME, #function=NAME, and those of its sections. names.py makes them.

function parseLink(link) {
  return new URLSearchParams(link.slice(1));
}

function linkTo(kind, name) {
  return `#${kind}=${encodeURIComponent(name).replaceAll("%3A", ":")}`;
}

function nameLink(kind, name, label = name) {
  return element("a", { className: "name", href: linkTo(kind, name), title: name }, shortName(label));
}

// Each region's article, or its line among those without figures. Of two with one name, the first counts.
const regionElements = new Map();
for (const each of [...articles, ...document.querySelectorAll(".folded li")]) {
  if (!regionElements.has(each.dataset.region)) regionElements.set(each.dataset.region, each);
}

function regionLink(name) {
  return regionElements.has(name) ? nameLink("region", name, regionElements.get(name).dataset.label) : name;
}

// Returns what to scroll to.
function revealRegion(name) {
  const target = regionElements.get(name);
  if (target.matches("article")) {
    showRegion(target);
    return target.closest("section");
  }
  target.closest("details").open = true;
  for (const line of document.querySelectorAll(".folded li")) line.classList.toggle("chosen", line === target);
  return target;
}

function follow(link) {
  const parts = parseLink(link);
  const [region, name] = [parts.get("region"), parts.get("function")];
  let target = document.getElementById(link.slice(1));
  if (regionElements.has(region)) target = revealRegion(region);
  else if (functionNames.has(name)) target = showFunction(name);
  else if (region ?? name) return searchFor(region ?? name); // It may be a link to the page of another run.
  if (!target) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: target.matches("li") ? "center" : "start" });
}

// In a notebook the page is a frame's srcdoc, and has no address of its own.
function setAddress(link) {
  if (location.protocol !== "about:" && location.hash !== link) history.pushState(null, "", link);
}

// The browser cannot be left to do this: in a srcdoc, "#x" would load the notebook into the frame.
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]')?.getAttribute("href");
  const wantsNewTab = (event.ctrlKey || event.metaKey || event.shiftKey) && location.protocol !== "about:";
  if (!link || wantsNewTab) return;
  event.preventDefault();
  setAddress(link);
  follow(link);
});
addEventListener("hashchange", () => follow(location.hash));

if (chooser) {
  chooser.onchange = () => {
    const article = articles[chooser.selectedIndex];
    showRegion(article);
    setAddress(linkTo("region", article.dataset.region));
  };
  showRegion(articles[0]);
}
