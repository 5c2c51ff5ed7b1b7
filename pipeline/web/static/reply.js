// Shows what text2cypher returns: rows, a reading and its alternatives. And the schema that it reads.
import { byId, element, fill, fillList, link, percent } from "./dom.js";

const MAX_INLINE = 5;
const MAX_ROWS = 1000;

const brief = (answer) => (answer.length > MAX_INLINE ? `${answer.length} rows` : answer.join("; ") || "Nothing matches");

// `addressOf` gives the address of this question under another reading.
export function showReply(reply, addressOf) {
  const { answer, keys } = reply;
  byId("answer").textContent = reply.declined ? `No answer. ${reply.declined}` : brief(answer);
  const rows = answer.slice(0, MAX_ROWS).map((text, row) => [text, keys[row] === text ? "" : keys[row] ?? ""]);
  if (answer.length > MAX_ROWS) rows.push([`and ${answer.length - MAX_ROWS} more, which the Cypher returns`, ""]);
  const tableRow = ([text, key]) => element("tr", [element("td", [text]), element("td", [key], "muted")]);
  fill("rows", answer.length > MAX_INLINE ? rows.map(tableRow) : []);
  fill("reading", reply.reading ? [reply.reading] : []);
  byId("confidence").textContent = `Confidence: ${percent(reply.confidence)}`;
  byId("marked").textContent = "";
  fillList("alternatives", reply.alternatives.map((each) => [
    link(each.reading, addressOf(each.cypher)),
    element("span", [` ${percent(each.confidence)}`, each.answer ? `: ${brief(each.answer)}` : ""], "muted"),
  ]));
}

export function showSchema({ parts, examples }, addressOf) {
  fillList("suggestions", examples.map((question) => link(question, addressOf(question))));
  fill("parts", parts.flatMap(({ pattern, properties, note }) => {
    const lines = [Object.entries(properties).map(([key, kind]) => `${key} (${kind})`).join(", "), note];
    return [element("dt", [pattern]), ...lines.filter(Boolean).map((line) => element("dd", [line], "muted"))];
  }));
}
