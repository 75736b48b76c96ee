// User text is inserted only as textContent, or escaped by Graphviz inside its SVG.
"use strict";

const POLL_MS = 250;
const MARGIN_PX = 30;
const MAX_SCALE = 1.5; // Pixels per point, when fitting.
const READABLE_SCALE = 0.5;

const $ = (id) => document.getElementById(id);
const selectElements = (selector) => [...$("drawing").querySelectorAll(selector)];

let version = "";
let svgText = "";
let selectedRevision = ""; // Empty while following the latest revision.
let view = new DOMMatrix(); // Maps SVG points to pane pixels.
let applyZoom = showDefaultView; // Reapplied after each change, until the user pans or zooms.

function setView(matrix) {
  view = matrix;
  $("drawing").setAttribute("transform", view.toString());
}

function fitView(elements, maxScale = MAX_SCALE) {
  if (!elements.length) return;
  setView(new DOMMatrix());
  const pane = $("graph").getBoundingClientRect();
  const boxes = elements.map((element) => element.getBoundingClientRect());
  const [left, top] = ["left", "top"].map((side) => Math.min(...boxes.map((box) => box[side])));
  const [right, bottom] = ["right", "bottom"].map((side) => Math.max(...boxes.map((box) => box[side])));
  const scale = Math.min(
    maxScale,
    (pane.width - 2 * MARGIN_PX) / (right - left),
    (pane.height - 2 * MARGIN_PX) / (bottom - top),
  );
  setView(
    new DOMMatrix()
      .translate(pane.width / 2, pane.height / 2)
      .scale(scale)
      .translate(pane.left - (left + right) / 2, pane.top - (top + bottom) / 2),
  );
}

function showAll() {
  fitView(selectElements(".node, .edge"));
}

function showChange() {
  fitView(selectElements(".added, .changed, .removed"), 1);
}

function showDefaultView() {
  showAll();
  if (view.a < READABLE_SCALE) showChange();
}

function showSearchMatches() {
  const words = $("find").value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const node of selectElements(".node")) {
    const label = [...node.querySelectorAll("text")].map((text) => text.textContent).join(" ");
    node.classList.toggle("found", words.length > 0 && words.every((word) => label.includes(word)));
  }
  if (words.length) fitView(selectElements(".found"), 1);
  else showDefaultView();
}

function setZoomMode(next) {
  applyZoom = next;
  applyZoom();
}

function moveView(change) {
  applyZoom = () => {};
  setView(change.multiply(view));
}

function drawGraph(state) {
  if (state.svg === svgText) return;
  svgText = state.svg;
  const svg = new DOMParser().parseFromString(svgText, "image/svg+xml");
  svg.querySelectorAll("title").forEach((title) => title.remove());
  $("drawing").replaceChildren(...svg.documentElement.children);
  applyZoom();
}

function createTextElement(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function createTimelineItem(entry, state) {
  const button = document.createElement("button");
  const time = new Date(entry.time * 1000).toLocaleTimeString([], { hour12: false });
  const outcome = entry.changed ? `revision ${entry.revision}` : "no change";
  button.append(
    createTextElement("small", `${time} · ${entry.cause} · ${outcome}`),
    createTextElement("span", entry.transcript),
    createTextElement("code", entry.operations.join("\n")),
  );
  button.disabled = !entry.changed || entry.revision < state.first_revision;
  button.classList.toggle("idle", !entry.changed);
  const shown = selectedRevision === "" ? state.marked_revision : state.revision;
  button.classList.toggle("shown", entry.changed && entry.revision === shown);
  button.onclick = () => selectRevision(entry.revision);
  const item = document.createElement("li");
  item.append(button);
  return item;
}

function renderState(state) {
  drawGraph(state);
  $("source").textContent = state.title;
  const prefix = state.node_count > state.max_nodes ? `${state.max_nodes} of ` : "";
  $("status").textContent =
    `revision ${state.revision} · ${prefix}${state.node_count} nodes · ${state.edge_count} edges`;
  $("timeline").replaceChildren(...state.timeline.map((entry) => createTimelineItem(entry, state)));
  $("frame").hidden = !state.frame;
  if (state.frame) $("frame").src = `frame.jpg?${state.frame}`;
  showLatestEntry();
}

function showLatestEntry() {
  if (selectedRevision === "") $("timeline").lastChild?.scrollIntoView();
}

function selectRevision(revision) {
  selectedRevision = revision;
  $("follow").setAttribute("aria-pressed", revision === "");
}

async function pollState() {
  try {
    const response = await fetch(`state?revision=${selectedRevision}&known=${version}`);
    if (!response.ok) throw new Error(await response.text());
    if (response.status === 200) {
      const state = await response.json();
      version = state.version;
      renderState(state);
    }
    $("status").className = "";
  } catch (error) {
    version = "";
    $("status").className = "failed";
    $("status").textContent = `Not updating: ${error.message}`;
  }
  setTimeout(pollState, POLL_MS);
}

$("graph").onpointermove = (event) => {
  if (event.buttons) moveView(new DOMMatrix().translate(event.movementX, event.movementY));
};
$("graph").onwheel = (event) => {
  event.preventDefault();
  const pane = $("graph").getBoundingClientRect();
  const factor = Math.exp(-event.deltaY / 500);
  moveView(new DOMMatrix().scale(factor, factor, 1, event.clientX - pane.left, event.clientY - pane.top));
};
window.onresize = () => applyZoom();
$("frame").onload = showLatestEntry;
$("follow").onclick = () => selectRevision("");
$("zoom-all").onclick = () => setZoomMode(showAll);
$("zoom-change").onclick = () => setZoomMode(showChange);
$("find").oninput = () => setZoomMode(showSearchMatches);
pollState();
