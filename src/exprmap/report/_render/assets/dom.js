// Making elements, text and files. Users' text reaches the page only as text nodes and attributes.

const INK = "#1d2429";
const MUTED = "#5d6870";
const BLUE = "#0072b2";
const MISSING = "#c9c9c9";
const ALARM = "#c1272d";
const FONT = "Arial, Helvetica, sans-serif";

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svg(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, typeof value === "number" ? +value.toFixed(2) : value);
  }
  made.append(...children);
  return made;
}

const drawing = (width, height, title) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, width, height, role: "img", "aria-label": title, "font-family": FONT, "font-size": 12, fill: INK });
const button = (text, onclick) => element("button", { type: "button", onclick }, text);
const remark = (text) => element("p", { className: "caption" }, text);
const { range } = d3;
const count = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const shortened = (text, most = 30) => (text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text);

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, weight = "normal") {
  ruler.font = `${weight} 12px ${FONT}`;
  return ruler.measureText(text).width;
}

function cellText(value) {
  if (value === null) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value === "number" && Math.abs(value) >= 1e4) return count(Math.round(value));
  if (typeof value !== "number" || Number.isInteger(value)) return String(value);
  if (Math.abs(value) < 1e-3) return value.toExponential(1);
  return Math.abs(value) < 100 ? String(Number(value.toPrecision(3))) : value.toFixed(1);
}

// A colour scale: a function of a share from 0 to 1.
function scale(...stops) {
  const between = d3.piecewise(d3.interpolateRgb, stops);
  return (share) => between(Math.max(0, Math.min(1, share)));
}
const VIRIDIS = scale("#440154", "#3b528b", "#21918c", "#5ec962", "#fde725");
const BLUE_TO_RED = scale("#2166ac", "#92c5de", "#f7f7f7", "#f4a582", "#b2182b");

// Remembers a function's last result, for as long as its arguments stay the same.
function remembered(make) {
  let last;
  return (...given) => {
    if (!last?.given.every((each, k) => each === given[k])) last = { given, result: make(...given) };
    return last.result;
  };
}

// Marks a box that has more to its right, since a phone shows no scroll bars.
function showingOverflow(box) {
  box.onscroll = () => box.classList.toggle("continues", box.scrollLeft + box.clientWidth < box.scrollWidth - 2);
  new ResizeObserver(box.onscroll).observe(box);
  return box;
}

function fillMenu(menu, choices, current, textOf) {
  menu.replaceChildren(...choices.map((choice) => new Option(textOf(choice))));
  menu.selectedIndex = choices.indexOf(current);
}

// Redraws a part of the page, and hands the focus from a control that has gone to its successor.
function keepingFocus(part, draw) {
  const focused = document.activeElement;
  const wasInside = part.contains(focused);
  draw();
  if (!wasInside || focused.isConnected) return;
  const successor = focused.name && part.querySelector(`[name="${CSS.escape(focused.name)}"]`);
  (successor || part.querySelector("h3") || part).focus({ preventScroll: true });
}

function colorBar(colors, low, high, title, x, y) {
  return svg(
    "g",
    { transform: `translate(${x} ${y})` },
    svg("text", { y: 12 }, shortened(title, 24)),
    ...range(30).map((k) => svg("rect", { x: 4 * k, y: 18, width: 4.4, height: 10, fill: colors(k / 29) })),
    svg("text", { y: 42 }, cellText(low)),
    svg("text", { x: 120, y: 42, "text-anchor": "end" }, cellText(high)),
  );
}

// The study's name, and then what the file shows.
function fileName(...words) {
  const study = document.querySelector("h1").textContent.replace(/(\.[a-z][a-z\d]{1,4}){1,2}$/i, "");
  const plain = (text) => text.replace(/[^\p{L}\p{N}]+/gu, " ").trim().slice(0, 40).trim().replaceAll(" ", "-");
  return [study, ...words].filter(Boolean).map(plain).filter(Boolean).join("_");
}

function saveFile(name, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function saveDrawing(picture, ...words) {
  const copy = picture.cloneNode(true);
  copy.prepend(svg("rect", { width: "100%", height: "100%", fill: "white" }));
  saveFile(`${fileName(...words)}.svg`, new XMLSerializer().serializeToString(copy), "image/svg+xml");
}

async function copyText(control, text) {
  const usual = (control.dataset.usual ??= control.textContent);
  try {
    await navigator.clipboard.writeText(text);
    control.textContent = "Copied";
  } catch {
    control.textContent = "The browser refused to copy";
  }
  setTimeout(() => (control.textContent = usual), 1500);
}

const copyButton = (label, textOf) => button(label, (event) => copyText(event.target, textOf()));
