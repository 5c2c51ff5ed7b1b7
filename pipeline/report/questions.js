// Filters the table of all questions. Their text is only ever set as text.
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const rows = JSON.parse(byId("rows").textContent);
const percent = (value) => (value === null ? "" : `${Math.round(100 * value)}%`);
let limit = PAGE;

function element(tag, children, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function tableRow(row) {
  const badge = row.verdict ? [element("span", [row.verdict], `verdict ${row.verdict}`)] : [];
  const share = row.verdict === "partly right" ? [percent(row.score)] : [];
  const question = [row.question, element("div", [`${row.split} ${row.id}`, row.detail && ` · ${row.detail}`], "muted")];
  const cells = [question, [row.expected], [row.given], [percent(row.confidence)], [...badge, ...share]];
  return element("tr", cells.map((cell) => element("td", cell)));
}

function show() {
  const { split, outcome, slice, least, most, search } = Object.fromEntries(new FormData(byId("filters")));
  const words = search.toLowerCase().split(/\s+/);
  const [low, high] = [least || 0, most || 100].map((bound) => bound / 100);
  const kept = rows.filter((row) => {
    const text = [row.id, row.question, row.expected, row.given, row.detail].join("\n").toLowerCase();
    return (!split || row.split === split)
      && (!outcome || outcome.split("|").includes(row.verdict))
      && (!slice || row.slices.includes(slice))
      && (row.confidence ?? 0) >= low && (row.confidence ?? 0) <= high
      && words.every((word) => text.includes(word));
  });
  const scores = kept.map((row) => row.score).filter((score) => score !== null);
  const mean = scores.length ? `, which score ${percent(scores.reduce((a, b) => a + b) / scores.length)}` : "";
  byId("matches").textContent = `${kept.length} of ${rows.length} questions${mean}.`;
  byId("questions").replaceChildren(...kept.slice(0, limit).map(tableRow));
  byId("more").hidden = kept.length <= limit;
}

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", () => { limit = PAGE; show(); });
byId("more").addEventListener("click", () => { limit *= 4; show(); });
show();
