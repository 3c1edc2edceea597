"use strict";
const byId = (id) => document.getElementById(id);
const make = (tag, className, text) => Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
const unpacked = new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const dialog = byId("answers");

function show(title, content, isShort) {
  byId("claim").textContent = title;
  byId("cases").replaceChildren(...content);
  dialog.className = isShort ? "short" : "";
  // So that Back closes it, and does not leave the card.
  if (!dialog.open) history.pushState({ isDialog: true }, "");
  dialog.showModal();
  dialog.scrollTop = 0;
}
addEventListener("popstate", () => dialog.close());
dialog.addEventListener("close", () => history.state?.isDialog && history.back());

function sideBySide(entries, data) {
  const pair = make("div", "pair");
  entries.forEach(([number, score, ...cuts], column) => {
    const [source, prompt, text, note] = data.answers[number];
    const isRepeated = column && prompt === data.answers[entries[0][0]][1];
    const head = make("p", "source"), asked = make("p", "prompt", isRepeated ? "(the same request)" : prompt), said = make("p", "answer");
    head.append(make("b", "", source), " ", make("span", "", data.scores[score]));
    let start = 0;
    for (const [at, length] of [...cuts, Infinity].entries()) {
      const piece = text.slice(start, (start += length));
      said.append(at % 2 ? make("mark", "", piece) : piece);
    }
    asked.dir = said.dir = "auto";
    pair.appendChild(make("div", "")).append(...[head, asked, said, make("p", "quiet", note)].filter((part) => part.textContent));
  });
  return pair;
}

async function showAnswers(number) {
  const data = await unpacked;
  const [claim, evidence] = data.claims[number];
  const [caption, cases] = data.evidence[number] ?? ["This card holds no answers for this figure.", []];
  const lines = [make("p", "", evidence), make("p", "quiet", `${caption} To read any that are not here, run: evenhand view RUN`)];
  show(`${claim}.`, [...lines, ...cases.map((entries) => sideBySide(entries, data))], !cases.length);
}

document.addEventListener("click", (event) => {
  const [figure, term, bundle] = ["[data-at]", "a.term", "[aria-expanded]"].map((kind) => event.target.closest(kind));
  if (figure) showAnswers(Number(figure.dataset.at));
  else if (bundle) bundle.ariaExpanded = String(bundle.ariaExpanded !== "true");
  else if (event.target === dialog) dialog.close();
  else if (term) {
    event.preventDefault();
    const name = byId(term.hash.slice(1));
    show(name.textContent, [make("p", "", name.nextElementSibling.textContent)], true);
  }
});

const PAGE = 25;
const FILTERS = ["group", "measure", "result"];
const view = { column: 2, direction: 1, most: PAGE };
const collator = new Intl.Collator("en", { numeric: true });
const wordsOf = (text) => (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => word.replace(/(?<=...)s$/, ""));

function compare(first, second) {
  const [one, other] = [first.keys[view.column], second.keys[view.column]];
  if (one === null || other === null) return (one === null) - (other === null);
  return view.direction * (typeof one === "string" ? collator.compare(one, other) : one - other);
}

function drawRow(row) {
  const line = make("tr", row.style);
  line.appendChild(make("td", "", row.measure)).append(make("small", "", row.suite));
  line.append(make("td", "", row.group), make("td", "outcome", row.result));
  for (const [text, , at] of row.figures.map((figure) => figure ?? ["–"])) {
    const content = line.appendChild(make("td", "figure")).appendChild(make(at === undefined ? "span" : "button", "", text));
    if (at !== undefined) content.dataset.at = at;
  }
  return line;
}

unpacked.then((data) => {
  const rows = data.rows.map(([suite, measure, group, rank, ...figures]) => {
    const [result, style] = data.results[rank];
    const keys = [measure, group, rank, ...figures.map((figure) => figure?.[1] ?? null)];
    return { suite, measure, group, result, style, figures, keys, words: wordsOf(`${suite} ${measure} ${group} ${result}`) };
  });
  const known = new Set(rows.flatMap((row) => row.words));
  // A word that is not yet whole matches the start of one.
  const has = (row, typed) => row.words.some((word) => (known.has(typed) ? word === typed : word.startsWith(typed)));

  function draw() {
    const typed = wordsOf(byId("search").value);
    const kept = rows
      .filter((row) => FILTERS.every((name) => [row[name], ""].includes(byId(name).value)) && typed.every((word) => has(row, word)))
      .sort(compare);
    byId("rows").replaceChildren(...kept.slice(0, view.most).map(drawRow));
    const [matching, all, cut] = [kept.length, rows.length, data.total - rows.length].map((n) => n.toLocaleString("en"));
    byId("count").textContent =
      `${kept.length < rows.length ? `${matching} of ${all} figures match` : `${all} figures`}` +
      `${kept.length > view.most ? `, and the first ${view.most} are shown` : ""}.` +
      `${data.total > rows.length ? ` Another ${cut} are in report.json.` : ""}`;
    byId("more").hidden = kept.length <= view.most;
    heads.forEach((head, column) => (head.ariaSort = column !== view.column ? null : view.direction > 0 ? "ascending" : "descending"));
  }

  const heads = document.querySelectorAll("#figures th");
  heads.forEach((head, column) => head.addEventListener("click", () => {
    // Numbers begin with the largest, which for a change or a gap is the worst.
    Object.assign(view, { column, direction: view.column === column ? -view.direction : column > 2 ? -1 : 1 });
    draw();
  }));
  for (const name of FILTERS) {
    const values = [...new Set(rows.map((row) => row[name]))];
    for (const value of name === "result" ? values : values.sort(collator.compare)) byId(name).add(new Option(value, value));
  }
  byId("filters").addEventListener("input", () => { view.most = PAGE; draw(); });
  byId("filters").addEventListener("reset", () => setTimeout(draw));
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("more").addEventListener("click", () => {
    const first = view.most;
    view.most *= 4;
    draw();
    Object.assign(byId("rows").children[first], { tabIndex: -1 }).focus();
  });
  addEventListener("pageshow", () => setTimeout(draw));
  draw();
});

let opened = [];
addEventListener("beforeprint", () => {
  opened = [...document.querySelectorAll("details.prints:not([open])")];
  for (const part of opened) part.open = true;
});
addEventListener("afterprint", () => { for (const part of opened) part.open = false; });
