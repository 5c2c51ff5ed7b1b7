// Draws an answer's subgraph with Cytoscape, which paints labels on a canvas, so they cannot become HTML.
const MAX_LABEL_LENGTH = 48;
const EDGES_PER_NODE = 2;
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const shorten = (text) => (text.length > MAX_LABEL_LENGTH ? `${text.slice(0, MAX_LABEL_LENGTH)}…` : text);
// Freebase's relations are dotted paths.
const lastSegment = (relation) => relation.replace(/^(\w+\.){2,}/, "");
const keyOf = (edge) => JSON.stringify([edge.source, edge.relation, edge.target]);
let current = null;

function style() {
  const halo = { "text-background-color": "#fff", "text-background-opacity": 0.85, "text-background-padding": 1 };
  const node = { label: "data(label)", width: "data(size)", height: "data(size)", "font-size": 12, ...halo };
  const rules = {
    node: { ...node, "text-valign": "bottom", "text-margin-y": 3, "text-wrap": "wrap", "text-max-width": 140, color: colour("muted"), "background-color": colour("bridge") },
    "node.topic": { shape: "round-rectangle", "background-color": colour("topic") },
    "node.answer": { shape: "round-diamond", "background-color": colour("answer") },
    "node.topic, node.answer, node.chain": { color: colour("ink"), "font-weight": 600, "font-size": 14 },
    edge: { width: "data(width)", "curve-style": "bezier", "target-arrow-shape": "triangle", "arrow-scale": 0.8, ...halo },
    "edge[width]": { "line-color": "#d3dae6", "target-arrow-color": "#d3dae6", "font-size": 11, "text-rotation": "autorotate" },
    "edge.picked": { label: "data(label)", "line-color": colour("muted"), "target-arrow-color": colour("muted") },
    "edge.chain": { label: "data(label)", "line-color": colour("answer"), "target-arrow-color": colour("answer"), "z-index": 9 },
  };
  return Object.entries(rules).map(([selector, rule]) => ({ selector, style: rule }));
}

// The reasoning always shows; then come linked entities, then the most relevant.
function chooseNodes(answer, onChain, count) {
  const tier = (node) => (onChain.has(node.id) ? 0 : node.role === "bridge" ? 2 : 1);
  const ranked = answer.nodes.toSorted((a, b) => tier(a) - tier(b) || b.relevance - a.relevance);
  return ranked.slice(0, Math.max(count, onChain.size));
}

// A dense subgraph is unreadable, so each node keeps its strongest edges until it is clicked.
function strongestEdges(edges, chainEdges) {
  const pairs = new Set();
  const degrees = new Map();
  const strength = (edge) => edge.attention + chainEdges.has(keyOf(edge));
  return new Set(edges.toSorted((a, b) => strength(b) - strength(a)).filter((edge) => {
    const pair = [edge.source, edge.target].sort().join();
    if (chainEdges.has(keyOf(edge))) return pairs.add(pair);
    if (pairs.has(pair)) return false;
    pairs.add(pair);
    const counts = [edge.source, edge.target].map((id) => degrees.set(id, (degrees.get(id) ?? 0) + 1).get(id));
    return Math.min(...counts) <= EDGES_PER_NODE;
  }));
}

// A force layout, evened out to fill the frame at full zoom, so that labels keep their size.
function arrange(graph) {
  // Slack edges on the reasoning leave room for their labels.
  const edgeElasticity = (edge) => (edge.hasClass("chain") ? 900 : 60);
  graph.layout({ name: "cose", animate: false, fit: false, nodeRepulsion: 400000, edgeElasticity }).run();
  const nodes = graph.nodes().toArray();
  const fullness = Math.min(1, 0.4 + nodes.length / 10);
  for (const [axis, room] of [["x", graph.width() - 150], ["y", graph.height() - 100]]) {
    const ordered = nodes.toSorted((a, b) => a.position(axis) - b.position(axis));
    const [low, high] = [ordered[0], ordered.at(-1)].map((node) => node?.position(axis));
    ordered.forEach((node, rank) => {
      const share = (node.position(axis) - low) / (high - low || 1) + rank / (nodes.length - 1 || 1);
      node.position(axis, (room * fullness * share) / 2);
    });
  }
  graph.zoom(1).center();
}

export function draw(container, answer, count, onPick) {
  const chainEdges = new Set(answer.chains.flat().map(keyOf));
  const onChain = new Set(answer.chains.flat().flatMap((edge) => [edge.source, edge.target]));
  const nodes = chooseNodes(answer, onChain, count);
  const ids = new Set(nodes.map((node) => node.id));
  const edges = answer.edges.filter((edge) => ids.has(edge.source) && ids.has(edge.target));
  const strong = strongestEdges(edges, chainEdges);
  const [least, most] = [Math.min, Math.max].map((pick) => pick(...nodes.map((node) => node.relevance)));
  const strongest = edges.reduce((best, edge) => Math.max(best, edge.attention), 1e-9);
  const drawnEdge = (edge) => ({
    data: { item: edge, source: `n${edge.source}`, target: `n${edge.target}`, label: shorten(lastSegment(edge.relation)), width: 1 + (4 * edge.attention) / strongest },
    classes: chainEdges.has(keyOf(edge)) ? "chain" : "",
  });

  current?.destroy();
  current = cytoscape({
    container,
    maxZoom: 4,
    style: style(),
    elements: [
      ...nodes.map((node) => ({
        data: { item: node, id: `n${node.id}`, label: shorten(node.name), size: 14 + (22 * (node.relevance - least)) / (most - least || 1) },
        classes: [node.role, onChain.has(node.id) ? "chain" : ""].join(" "),
      })),
      ...[...strong].map(drawnEdge),
    ],
    layout: { name: "circle" },
  });
  arrange(current);
  // The picked node's properties take room from the frame.
  current.on("resize", () => current.fit(20).zoom(Math.min(1, current.zoom())).center());

  let added = current.collection();
  current.on("tap", ({ target }) => {
    onPick(target === current ? null : target.data("item"));
    added.remove();
    current.edges().removeClass("picked");
    if (target === current) return;
    const touches = (edge) => [edge.source, edge.target].some((id) => `n${id}` === target.id());
    added = current.add(edges.filter((edge) => touches(edge) && !strong.has(edge)).map(drawnEdge));
    (target.isNode() ? target.connectedEdges() : target).addClass("picked");
  });
  return { nodes, edges };
}
