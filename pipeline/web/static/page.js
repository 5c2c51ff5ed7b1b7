// Text from the graph or the user is only ever set as text, never as HTML.
import { draw } from "./drawing.js";

const FIRST_NODES = 20;
const byId = (id) => document.getElementById(id);
let shownAnswer = null;

function element(tag, children = [], className = "") {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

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
  byId("heatmap-part").hidden = !heatmap;
  if (!heatmap) return;
  const [least, most] = [Math.min(...heatmap.values.flat()), Math.max(...heatmap.values.flat())];
  const rows = heatmap.rows.map((name, row) => {
    const cells = heatmap.values[row].map((value, column) => {
      const cell = element("td");
      cell.style.setProperty("--heat", 0.05 + (0.95 * (value - least)) / (most - least || 1));
      cell.title = `${name}, ${heatmap.columns[column]}: ${value.toFixed(3)}`;
      return cell;
    });
    return element("tr", [element("th", [name]), ...cells]);
  });
  const head = element("tr", ["", ...heatmap.columns].map((name) => element("th", [name])));
  byId("heatmap").replaceChildren(head, ...rows);
}

const title = (item) => item.relation ?? [item.name, ...item.labels.map((label) => `:${label}`)].join(" ");
const propertyRows = ({ properties }) =>
  Object.entries(properties).map(([key, value]) => element("tr", [element("th", [key]), element("td", [[value].flat().join(", ")])]));

function showNodes({ nodes, chains }) {
  const ends = new Set(chains.flat().flatMap((edge) => [edge.source, edge.target]));
  const described = nodes.filter((node) => ends.has(node.id) && node.labels.length + propertyRows(node).length);
  const details = (node) => element("details", [element("summary", [title(node)]), element("table", propertyRows(node), "properties")]);
  byId("nodes").replaceChildren(...described.slice(0, FIRST_NODES).map(details));
  byId("nodes-part").hidden = !described.length;
}

function showPicked(item) {
  byId("picked").hidden = !item;
  if (!item) return;
  byId("picked-title").textContent = title(item);
  byId("picked-properties").replaceChildren(...propertyRows(item));
}

function showDrawing() {
  showPicked(null);
  const drawn = draw(byId("graph"), shownAnswer, byId("count").valueAsNumber, showPicked);
  byId("count-text").textContent = `${drawn} of ${shownAnswer.nodes.length} nodes`;
  byId("hint").textContent = drawn
    ? "Drag, zoom, or click a node or an edge to read it. The reasoning is in orange."
    : "There is no subgraph for this question.";
}

// What text2cypher returns has a query and its reading, and no subgraph.
function showReply(reply) {
  const lines = (id, texts) => byId(id).replaceChildren(...texts.map((text) => element("li", [text])));
  byId("result").hidden = false;
  byId("answer").textContent = reply.declined ? `No answer. ${reply.declined}` : reply.answer.join("; ") || "Nothing matches";
  byId("notes").replaceChildren(...reply.notes.map((note) => element("p", [note], "note")));
  byId("reading").textContent = `${reply.reading} Confidence: ${Math.round(100 * reply.confidence)}%.`;
  byId("query").textContent = reply.cypher;
  lines("alternatives", reply.alternatives.map((each) => [each.reading, ...(each.answer ?? [])].join(" ")));
  byId("reading-part").hidden = !reply.cypher;
  byId("alternatives-part").hidden = !reply.alternatives.length;
}

function show(answer) {
  if ("declined" in answer) return showReply(answer);
  shownAnswer = answer;
  byId("result").hidden = false;
  byId("answer").textContent = [answer.answer].flat().join("; ") || "No answer";
  byId("notes").replaceChildren(...answer.notes.map((note) => element("p", [note], "note")));
  byId("reasoning").replaceChildren(...answer.reasoning.map((chain) => element("li", [chain])));
  byId("linked").replaceChildren(...answer.linked.map((name) => element("span", [name])));
  byId("facts").replaceChildren(...answer.facts.map((fact) => element("li", [fact])));
  byId("facts-part").hidden = !answer.facts.length;
  byId("cypher").textContent = answer.cypher;
  byId("reasoning-part").hidden = byId("cypher-part").hidden = !answer.cypher;
  byId("linked-part").hidden = !answer.linked.length;
  byId("shown").hidden = !answer.nodes.length;
  Object.assign(byId("count"), { max: answer.nodes.length, value: FIRST_NODES });
  showProbabilities(answer);
  showNodes(answer);
  showHeatmap(answer.heatmap);
  showDrawing();
}

async function ask(event) {
  event.preventDefault();
  byId("ask").disabled = true;
  byId("error").hidden = true;
  try {
    const choices = byId("choices").value.split("\n").filter((line) => line.trim());
    const response = await fetch("api/ask", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ question: byId("question").value, choices }),
    });
    const body = await response.json();
    if (!response.ok) throw new Error(body.detail[0]?.msg ?? body.detail);
    show(body);
  } catch (error) {
    Object.assign(byId("error"), { hidden: false, textContent: error.message });
  }
  byId("ask").disabled = false;
}

byId("form").addEventListener("submit", ask);
byId("count").addEventListener("change", showDrawing);
byId("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("form").requestSubmit();
});

const run = await (await fetch("api/run")).json();
byId("run").textContent = `${run.model}${run.dataset && `, trained on ${run.dataset}`}, over the graph ${run.graph}`;
for (const id of ["view", "reasoning-part", "nodes-part", "facts-part", "linked-part", "cypher-part"]) {
  byId(id).hidden = run.model === "text2cypher";
}
byId("choice-field").hidden = !run.has_choices;
byId("example").hidden = !run.examples.length;
byId("example").addEventListener("click", () => {
  const example = run.examples.shift();
  run.examples.push(example);
  byId("question").value = example.question;
  byId("choices").value = example.choices.join("\n");
  byId("form").requestSubmit();
});
