// Keeps a chart's labels inside its figure, and hides any that would cover an earlier one.

const LABEL_GAP = 6; // pixels

const overlap = (a, b) => a.left < b.right + LABEL_GAP && b.left < a.right + LABEL_GAP && a.top < b.bottom && b.top < a.bottom;

function fitLabels(figure) {
  const { left, right } = figure.getBoundingClientRect();
  const taken = [];
  for (const label of figure.querySelectorAll("text")) {
    label.style.translate = "";
    const unmoved = label.getBoundingClientRect();
    label.style.translate = `${Math.max(left - unmoved.left, 0) - Math.max(unmoved.right - right, 0)}px`;
    const box = label.getBoundingClientRect();
    const isFree = !taken.some((other) => overlap(box, other));
    label.style.visibility = isFree ? "" : "hidden";
    if (isFree) taken.push(box);
  }
}

const chartSizes = new ResizeObserver((entries) => entries.forEach(({ target }) => fitLabels(target)));
for (const figure of document.querySelectorAll(".histogram, .scaling")) chartSizes.observe(figure);
