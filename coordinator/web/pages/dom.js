// Building elements. Strings become text nodes, never markup, and the server's policy forbids any other way.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// What stands between backticks is a command.
export function prose(text) {
  return text.split("`").map((part, place) => (place % 2 ? html("code", {}, part) : part));
}

export function card(title, note, ...content) {
  return html("section", { class: "card" },
    html("h2", {}, title), note && html("p", { class: "note" }, prose(note)), ...content);
}

export function empty(text) {
  return html("p", { class: "empty" }, prose(text));
}

// Each is [label, figure, detail].
export function tiles(...all) {
  return html("dl", { class: "tiles" }, all.map(([label, figure, detail]) => html("div", { class: "card" },
    html("dt", {}, label), html("dd", { class: "figure" }, figure), html("dd", { class: "note" }, detail))));
}

// Each column is [heading, class, cell of a row]; one that is false is left out.
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  return html("table", {},
    html("thead", {}, html("tr", {}, shown.map(([heading, kind]) => html("th", { class: kind }, heading)))),
    html("tbody", {}, rows.map((row) =>
      html("tr", {}, shown.map(([, kind, cell]) => html("td", { class: kind }, cell(row)))))));
}

export function badge(state) {
  return html("span", { class: `badge ${state}` }, state);
}

// Each part is [class, share of the whole].
export function meter(...parts) {
  return html("span", { class: "meter" }, parts.filter(([, share]) => share > 0).map(([kind, share]) => {
    const part = html("span", { class: kind });
    part.style.width = `${100 * share}%`;
    return part;
  }));
}

// Each key is [class, label].
export function legend(keys) {
  return html("ul", { class: "legend" }, keys.map(([kind, label]) => html("li", {}, html("i", { class: kind }), label)));
}
