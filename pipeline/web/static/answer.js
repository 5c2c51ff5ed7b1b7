// Shows a trained model's answer: its probabilities, reasoning and subgraph.
import { byId, element, fill, fillList, percent } from "./dom.js";
import { draw } from "./drawing.js";

const FIRST_NODES = 20;
const MAX_LISTED_EDGES = 500;
let shownAnswer = null;

function showProbabilities({ probabilities, answer }) {
  const rows = Object.entries(probabilities).sort((a, b) => b[1] - a[1]).map(([text, probability]) => {
    const bar = element("div", [], "bar");
    bar.style.width = `${100 * probability}%`;
    const cells = [text, bar, `${(100 * probability).toFixed(1)}%`].map((cell) => element("td", [cell]));
    return element("tr", cells, [answer].flat().includes(text) ? "chosen" : "");
  });
  byId("probabilities").replaceChildren(...rows);
}

function showHeatmap(heatmap) {
  const rows = (heatmap?.rows ?? []).map((name, row) => {
    const cells = heatmap.values[row].map((value) => {
      const cell = element("td", [Math.round(100 * value)]);
      cell.style.setProperty("--heat", value);
      return cell;
    });
    return element("tr", [element("th", [name]), ...cells]);
  });
  fill("heatmap", heatmap ? [element("tr", ["", ...heatmap.columns].map((name) => element("th", [name]))), ...rows] : []);
}

const title = (item) => item.relation ?? [item.name, ...item.labels.map((label) => `:${label}`)].join(" ");
const propertyRows = ({ properties, dates }) =>
  Object.entries({ ...properties, ...dates }).map(([key, value]) => element("tr", [element("th", [key]), element("td", [[value].flat().join(", ")])]));

function showNodes({ nodes, chains }) {
  const ends = new Set(chains.flat().flatMap((edge) => [edge.source, edge.target]));
  const described = nodes.filter((node) => ends.has(node.id) && node.labels.length + propertyRows(node).length);
  const details = (node) => element("details", [element("summary", [title(node)]), element("table", propertyRows(node), "properties")]);
  fill("nodes", described.slice(0, FIRST_NODES).map(details));
}

function showPicked(item) {
  byId("picked").hidden = !item;
  if (!item) return;
  byId("picked-title").textContent = title(item);
  byId("picked-properties").replaceChildren(...propertyRows(item));
}

function showDrawing() {
  showPicked(null);
  const { nodes, edges } = draw(byId("graph"), shownAnswer, byId("count").valueAsNumber, showPicked);
  const names = new Map(nodes.map((node) => [node.id, node.name]));
  const asText = ({ source, relation, target, attention, properties }) => {
    const values = Object.keys(properties).length ? ` ${JSON.stringify(properties)}` : "";
    return `${names.get(source)} -[${relation}${values}]-> ${names.get(target)} (${percent(attention)})`;
  };
  fillList("edges", edges.toSorted((a, b) => b.attention - a.attention).slice(0, MAX_LISTED_EDGES).map(asText));
  byId("count-text").textContent = `${nodes.length} of ${shownAnswer.nodes.length} nodes`;
  byId("shown").hidden = !nodes.length;
  byId("hint").textContent = nodes.length
    ? "Drag, zoom, or click a node or an edge to read it. The reasoning is in orange."
    : "The subgraph behind an answer is drawn here.";
}

export function showAnswer(answer) {
  shownAnswer = answer;
  byId("answer").textContent = [answer.answer].flat().join("; ") || "No answer";
  fillList("reasoning", answer.reasoning);
  fillList("passed-over", answer.passed_over);
  fillList("facts", answer.facts);
  Object.assign(byId("count"), { max: answer.nodes.length, value: FIRST_NODES });
  showProbabilities(answer);
  showNodes(answer);
  showHeatmap(answer.heatmap);
  showDrawing();
}

export function clearDrawing() {
  shownAnswer = { nodes: [], edges: [], chains: [] };
  showHeatmap(null);
  showDrawing();
}

byId("count").addEventListener("change", showDrawing);
