// The form and the address. The address holds the question, so back, reload and a shared link all ask it again.
import { clearDrawing, showAnswer } from "./answer.js";
import { byId, element, fill, fillList, link } from "./dom.js";
import { showReply, showSchema } from "./reply.js";

const MAX_HISTORY = 50;
const UNREACHABLE = "The server does not answer. Start `pipeline serve` again on this port, and then ask again.";
// Requests may overtake each other. Only the latest of each kind is shown.
const latest = { question: null, names: null };

async function call(path, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, post).catch(() => Promise.reject(new Error(UNREACHABLE)));
  const result = await response.json().catch(() => ({ detail: "The server failed. Its terminal says why." }));
  if (!response.ok) throw new Error(result.detail[0]?.msg ?? result.detail);
  return result;
}

const showError = (error) => Object.assign(byId("error"), { hidden: false, textContent: error.message });
const run = await call("run").catch((error) => Promise.reject(showError(error) && error));
const isParser = run.model === "text2cypher";
const historyKey = JSON.stringify([run.graph, run.has_choices]);

// After the #, so that a question's length is no limit.
function addressOf({ question, choices = [], topics = [], cypher }) {
  const pairs = [["q", question], ...choices.map((each) => ["choice", each]), ...topics.map((each) => ["topic", each])];
  return `#${new URLSearchParams(cypher ? [...pairs, ["cypher", cypher]] : pairs)}`;
}

function askedAt(address) {
  const fields = new URLSearchParams(address.slice(1));
  return { question: fields.get("q") ?? "", choices: fields.getAll("choice"), topics: fields.getAll("topic"), cypher: fields.get("cypher") };
}

function showHistory(added) {
  const earlier = JSON.parse(localStorage.getItem(historyKey) ?? "[]");
  const addresses = (added && !earlier.includes(added) ? [added, ...earlier] : earlier).slice(0, MAX_HISTORY);
  localStorage.setItem(historyKey, JSON.stringify(addresses));
  const title = ({ question, topics }) => (topics.length ? `${question} (${topics.join(", ")})` : question);
  fillList("history", addresses.map((address) => link(title(askedAt(address)), address)));
}

function linkedEntity(name) {
  if (run.has_choices) return element("span", [name]);
  const button = Object.assign(element("button", [`${name} ✎`]), { ariaLabel: `Correct ${name}` });
  button.addEventListener("click", () => {
    byId("topic").value = name;
    byId("topic").focus();
    byId("topic").select();
    complete();
  });
  return button;
}

async function showAddress() {
  const asked = (latest.question = askedAt(location.hash));
  byId("question").value = asked.question;
  byId("choices").value = asked.choices.join("\n");
  byId("topic").value = asked.topics[0] ?? "";
  byId("result").hidden = byId("error").hidden = true;
  if (!isParser) clearDrawing();
  document.title = asked.question || "Ask the graph";
  byId("ask").textContent = asked.question ? "Asking…" : "Ask";
  if (!asked.question) return;
  const result = await call("ask", asked).catch((error) => error);
  if (asked !== latest.question) return;
  byId("ask").textContent = "Ask";
  if (result instanceof Error) return showError(result);
  byId("result").hidden = false;
  byId("copy").textContent = "Copy";
  fill("notes", result.notes.map((note) => element("p", [note], "note")));
  fill("linked", result.linked.map(linkedEntity));
  fill("cypher", result.cypher ? [result.cypher] : []);
  if (isParser) showReply(result, (cypher) => addressOf({ ...asked, cypher }));
  else showAnswer(result);
  showHistory(addressOf({ ...asked, cypher: null }));
}

function go(asked) {
  if (addressOf(asked) !== location.hash) history.pushState(null, "", addressOf(asked));
  showAddress();
}

async function complete() {
  const text = (latest.names = byId("topic").value.slice(0, 200));
  const names = await call(`names?${new URLSearchParams({ text })}`).catch(() => []);
  if (text === latest.names) fill("names", names.map((name) => new Option(name)));
}

async function mark() {
  const saved = await call("marks", { ...latest.question, cypher: byId("cypher").textContent }).catch((error) => error);
  byId("marked").textContent = saved.message ?? `Saved in ${saved.folder}, which now has ${saved.questions}.`;
}

const on = (id, event, listener) => byId(id).addEventListener(event, listener);
const lines = (id) => byId(id).value.split("\n").filter((line) => line.trim());
on("form", "submit", (event) => {
  event.preventDefault();
  go({ question: byId("question").value, choices: lines("choices"), topics: lines("topic") });
});
on("question", "keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("form").requestSubmit();
});
// A topic belongs to the question that it was given for.
on("question", "input", () => {
  if (byId("topic").value === latest.question.topics[0]) byId("topic").value = "";
});
on("example", "click", () => {
  run.examples.push(run.examples.shift());
  go(run.examples.at(-1));
});
on("topic", "input", complete);
on("mark", "click", mark);
on("copy", "click", async () => {
  await navigator.clipboard.writeText(byId("cypher").textContent);
  byId("copy").textContent = "Copied";
});
on("forget", "click", () => {
  localStorage.removeItem(historyKey);
  showHistory();
});
addEventListener("hashchange", showAddress);

byId("run").textContent = `${run.model}${run.dataset && `, trained on ${run.dataset}`}, over the graph ${run.graph}`;
byId("main").classList.toggle("parser", isParser);
byId("view").hidden = byId("of-model").hidden = isParser;
byId("schema").hidden = byId("of-parser").hidden = !isParser;
byId("choice-field").hidden = !run.has_choices;
byId("topic-field").hidden = run.has_choices;
byId("example").hidden = !run.examples.length;
showHistory();
await showAddress();
if (isParser) call("schema").then((schema) => showSchema(schema, (question) => addressOf({ question })), showError);
