// Text from the graph or the user is only ever set as text, never as HTML.
export const byId = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function element(tag, children = [], className = "") {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export const link = (text, href) => Object.assign(element("a", [text]), { href });

// Fills an element, and hides the part around it if that leaves it empty.
export function fill(id, children) {
  byId(id).replaceChildren(...children);
  if (byId(`${id}-part`)) byId(`${id}-part`).hidden = !children.length;
}

export const fillList = (id, items) => fill(id, items.map((item) => element("li", [item].flat())));
