// "Find a function": a list of links to every region and function whose name has what was typed.

const [finder, findBox, found] = ["finder", "find", "found"].map((id) => document.getElementById(id));

const findable = [
  ...[...regionElements].map(([name, { dataset }]) => ({ kind: "region", name, label: dataset.label, brief: dataset.brief })),
  ...[...functionNames].map((name) => ({ kind: "function", name, brief: "in the profile" })),
];

function listMatches() {
  const text = findBox.value.trim().toLowerCase();
  const matches = text ? findable.filter(({ name }) => name.toLowerCase().includes(text)) : [];
  const isExact = ({ name }) => [name, shortName(name)].some((each) => each.toLowerCase() === text);
  matches.sort((a, b) => isExact(b) - isExact(a));
  const itemOf = ({ kind, name, label, brief }) => element("li", {}, nameLink(kind, name, label), element("small", {}, brief));
  const count = `${matches.length.toLocaleString("en")} ${matches.length === 1 ? "match" : "matches"}`;
  found.querySelector("p").textContent = matches.length ? count : "No function on this page has that in its name.";
  found.querySelector("ul").replaceChildren(...matches.map(itemOf));
  found.hidden = !text;
}

function searchFor(text) {
  findBox.value = text;
  findBox.focus();
  listMatches();
}

findBox.oninput = listMatches;
findBox.onfocus = listMatches;
finder.onkeydown = (event) => {
  const stops = [findBox, ...found.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Enter" && event.target === findBox) {
    stops[1]?.click();
  } else if (event.key === "Escape") {
    searchFor("");
  }
};
for (const type of ["focusin", "click"]) {
  document.addEventListener(type, ({ target }) => {
    if (!finder.contains(target)) found.hidden = true;
  });
}

finder.hidden = findable.length < 2;
follow(location.hash);
