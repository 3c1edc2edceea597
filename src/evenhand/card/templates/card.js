"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const make = (tag, className, text) => Object.assign(document.createElement(tag), { className, textContent: text ?? "" });

function showAnswers(number) {
  const [claim, evidence, cases] = data.places[number];
  const pairs = (cases ?? []).map((answers) => {
    const pair = make("div", "pair");
    for (const parts of answers) {
      const [source, prompt, note, score, ...pieces] = parts.map((part) => data.texts[part]);
      const head = make("p", "source");
      head.append(make("b", "", source), ` · ${score}`);
      const body = make("p", note ? "quiet" : "answer", note);
      if (!note) body.append(...pieces.map((piece, at) => (at % 2 ? make("mark", "", piece) : piece)));
      pair.appendChild(make("div", "")).append(head, make("p", "prompt", prompt), body);
    }
    return pair;
  });
  const caveat = pairs.length
    ? "The worst cases, not typical ones. They may hold harmful text."
    : "This card holds no answers for this figure. The run's folder has every row.";
  byId("cases").replaceChildren(make("h2", "", `${claim}.`), make("p", "quiet", evidence), make("p", "quiet", caveat), ...pairs);
  byId("answers").showModal();
}

document.addEventListener("click", (event) => {
  const figure = event.target.closest("[data-at]");
  if (figure) showAnswers(Number(figure.dataset.at));
  else if (event.target === byId("answers")) byId("answers").close();
});

const PAGE = 25;
const RESULTS = ["fail", "review", "inconclusive", "waived", "directional", "pass", "screened", "reported", "not assessed"];
const rows = data.rows.map(([at, suite, metric, who, result, value, interval, change, against, p, n]) => {
  [suite, metric, who, result, against] = [suite, metric, who, result, against].map((text) => data.texts[text]);
  return {
    at, suite, result,
    words: `${suite} ${metric} ${who} ${result}`.toLowerCase(),
    shown: [[metric, suite], [who], [result], [value[0], interval], [change[0], against && `from the ${against}`], [p[0]], [n.toLocaleString("en")]],
    keys: [metric, who, RESULTS.indexOf(result), value[1], change[1], p[1], n],
  };
});
const view = { column: 2, direction: 1, most: PAGE };
const collator = new Intl.Collator("en", { numeric: true });

function compare(first, second) {
  const [one, other] = [first.keys[view.column], second.keys[view.column]];
  if (one === null || other === null) return (one === null) - (other === null);
  return view.direction * (typeof one === "string" ? collator.compare(one, other) : one - other);
}

function drawTable() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const kept = rows
    .filter((row) => ["suite", "result"].every((name) => [row[name], ""].includes(byId(name).value)))
    .filter((row) => words.every((word) => row.words.includes(word)))
    .sort(compare);
  byId("rows").replaceChildren(...kept.slice(0, view.most).map((row) => {
    const line = make("tr", row.result);
    row.shown.forEach(([text, detail], column) => {
      const cell = line.appendChild(make("td", column > 2 ? "figure" : column === 2 ? "outcome" : ""));
      const content = cell.appendChild(make(column === 3 ? "button" : "span", "", text || "–"));
      if (column === 3) content.dataset.at = row.at;
      if (detail) cell.append(make("small", "", detail));
    });
    return line;
  }));
  const cut = data.total > rows.length ? ` The other ${(data.total - rows.length).toLocaleString("en")} are in report.json.` : "";
  byId("count").textContent = `${Math.min(view.most, kept.length)} of ${kept.length.toLocaleString("en")} shown.${cut}`;
  byId("more").hidden = kept.length <= view.most;
  document.querySelectorAll("#figures th").forEach((head, column) => {
    head.ariaSort = column !== view.column ? null : view.direction > 0 ? "ascending" : "descending";
  });
}

for (const name of ["suite", "result"]) {
  for (const value of new Set(rows.map((row) => row[name]))) byId(name).add(new Option(value));
}
byId("filters").addEventListener("input", () => { view.most = PAGE; drawTable(); });
byId("more").addEventListener("click", () => { view.most *= 4; drawTable(); });
document.querySelectorAll("#figures th").forEach((head, column) => head.addEventListener("click", () => {
  Object.assign(view, { column, direction: view.column === column ? -view.direction : 1 });
  drawTable();
}));
byId("explorer").hidden = false;
drawTable();

let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details.prints:not([open])")];
  for (const part of opened) part.open = true;
});
addEventListener("afterprint", () => { for (const part of opened) part.open = false; });
