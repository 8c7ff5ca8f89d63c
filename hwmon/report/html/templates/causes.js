// The causes of wall time. causes.py has their names, and the style sheet their colours.

const CAUSE_NAMES = {{ cause_names | tojson }};
const LEAST_MIXED = 0.02; // of a box's time, in other causes than its largest

const causeKey = (cause) => element("i", { className: `key cause-${cause}` });
const markClass = (figure) => (/^[~≈≥]/.test(figure) ? "doubtful" : "");

// A box of an icicle chart has the colour of its largest cause, and a stripe of all. A part is [cause, time].
function colourByCause(box, parts) {
  const whole = parts.reduce((sum, [, time]) => sum + time, 0);
  const [cause, largest] = parts.reduce((a, b) => (b[1] > a[1] ? b : a), ["other", 0]);
  box.classList.add("by-cause", `cause-${cause}`);
  if (largest >= (1 - LEAST_MIXED) * whole) return;
  let end = 0;
  const stops = parts.map(([each, time]) => `var(--${each}) 0 ${(end += (100 * time) / whole)}%`);
  box.style.backgroundImage = `linear-gradient(to right, ${stops.join(", ")})`;
}
