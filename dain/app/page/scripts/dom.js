// Builds elements. Strings always become text, never markup.
export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const button = (label, onclick, className = "") => make("button", { onclick, className }, label);

// Leaves equal text alone, because a screen reader would read it out again.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function copyButton(node, text) {
  node.onclick = async () => {
    const copied = await navigator.clipboard.writeText(text()).then(
      () => true,
      () => false,
    );
    node.textContent = copied ? "Copied" : "Select it to copy";
    setTimeout(() => (node.textContent = "Copy"), 2000);
  };
  return node;
}

const CIRCLE = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";
const FRAME = "M6 5h12a3 3 0 0 1 3 3v8a3 3 0 0 1-3 3H6a3 3 0 0 1-3-3V8a3 3 0 0 1 3-3";
const ICONS = {
  smoother: "M2 12c3.5-10 6.5-10 10 0s6.5 10 10 0",
  slow: "M12 6a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15M12 10v3.5l2 2M9.5 2.5h5",
  animation: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  loop: "M4 11V10a4 4 0 0 1 4-4h12l-3-3M20 13v1a4 4 0 0 1-4 4H4l3 3",
  folder: "M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  video: `${FRAME}M10 9.5v5l4.5-2.5z`,
  photo: `${FRAME}M4 17l5-5 4 4 2.5-2.5 4.5 4M15.5 9.5h.01`,
  info: `${CIRCLE}M12 11v5M12 8h.01`,
  warning: "M12 3.5 21.5 20h-19zM12 10v4M12 17h.01",
  waiting: `${CIRCLE}M12 7.5V12l3 2`,
  running: "M5 7l6 5-6 5zM13 7l6 5-6 5z",
  done: "M5 12.5l4.5 4.5L19 7.5",
  failed: "M12 6v8M12 18h.01",
  cancelled: "M9 7v10M15 7v10",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  path.setAttribute("d", ICONS[name]);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  svg.append(path);
  return svg;
}
