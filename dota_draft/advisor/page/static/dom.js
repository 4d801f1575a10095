// Building the page. Text only ever enters it as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const small = (...children) => element("small", {}, ...children);
export const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");

export const titled = (text) => text[0].toUpperCase() + text.slice(1);
export const percent = (rate) => `${Math.round(100 * rate)}%`;
export const interval = ({ low, high }) => (low === null ? "" : `${Math.round(100 * low)}–${Math.round(100 * high)}`);
export const tone = (points) => (points < 0 ? "down" : "up");

export function signed(points) {
  if (Math.abs(points) < 0.05) return "0.0";
  return (points > 0 ? "+" : "−") + Math.abs(points).toFixed(1);
}

// Redrawing replaces controls, and the keyboard must not lose its place.
export function redraw(id, children) {
  const focused = document.activeElement.id;
  byId(id).replaceChildren(...children);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

let keeping = false;

export function say(text) {
  const message = byId("message");
  if (!keeping) message.textContent = text;
  else if (!message.textContent.includes(text)) message.textContent = `${message.textContent} ${text}`.trim();
}

// Where several inputs take effect at once, a later one must not erase what went wrong with an earlier one.
export function keepingMessages(act) {
  keeping = true;
  try {
    act();
  } finally {
    keeping = false;
  }
}

export function press(group, value) {
  for (const button of byId(group).children) button.ariaPressed = button.value === value;
}

// A click that changes the board puts something else under the pointer, which the rest of a double-click must not hit.
export function ignoreDoubleClicks(countChanges) {
  const DOUBLE_TAP = { milliseconds: 350, pixels: 24 }; // not every phone counts taps in `detail`
  let first = null;
  let touching = false;
  const repeats = (event) => {
    if (!first || first.changes === countChanges()) return false;
    if (first.event.target.isConnected && first.event.target !== event.target) return false; // aimed at a neighbour
    const near = Math.hypot(event.clientX - first.event.clientX, event.clientY - first.event.clientY) < DOUBLE_TAP.pixels;
    return event.detail > 1 || (touching && near && event.timeStamp - first.event.timeStamp < DOUBLE_TAP.milliseconds);
  };
  const filter = (event) => {
    if (repeats(event)) {
      event.preventDefault();
      event.stopPropagation();
    } else if (event.type === "click") {
      first = event.target.id === "undo" ? null : { event, changes: countChanges() };
    }
  };
  addEventListener("pointerdown", (event) => (touching = event.pointerType === "touch"), true);
  for (const type of ["mousedown", "click"]) addEventListener(type, filter, true);
}
