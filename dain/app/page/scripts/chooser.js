// A dialog that lists this machine's folders, so that files are opened where they lie.
import { call } from "./api.js";
import { $, button, icon, make } from "./dom.js";
import { counted, fileSize, number, sentence } from "./words.js";

const picked = new Set();
let folder = null;
let wantsFolder = false;
let answer = null;
let listing = new AbortController();

const onEnter = (act) => (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  act();
};

function row({ name, path, kind, bytes }) {
  const label = make("span", { className: "name" }, name);
  if (kind === "folder")
    return make("li", {}, make("button", { className: "entry", onclick: () => go(path) }, icon(kind), label));
  const box = make("input", { type: "checkbox", checked: picked.has(path), onchange: () => pick(path, box.checked) });
  const size = make("span", { className: "muted small" }, fileSize(bytes));
  const ondblclick = () => finish([...picked.add(path)]);
  return make(
    "li",
    {},
    make("label", { className: "entry", ondblclick, onkeydown: onEnter(ondblclick) }, icon(kind), label, size, box),
  );
}

function pick(path, isPicked) {
  picked[isPicked ? "add" : "delete"](path);
  showActions();
}

function showActions() {
  const hasMedia = folder?.entries.some((entry) => entry.kind !== "folder");
  $("picked").textContent = wantsFolder
    ? ""
    : picked.size
      ? `${counted(picked.size, "file")} ticked`
      : "Tick the files that you want.";
  Object.assign($("take-files"), { hidden: wantsFolder, disabled: !picked.size, textContent: "Open" });
  Object.assign($("take-folder"), {
    className: wantsFolder ? "primary" : "",
    disabled: !(wantsFolder ? folder : hasMedia),
    textContent: wantsFolder ? "Save here" : "Open the whole folder",
  });
}

function showFolder() {
  const entries = folder.entries.filter((entry) => !wantsFolder || entry.kind === "folder");
  const hadFocus = $("listing").contains(document.activeElement) || $("places").contains(document.activeElement);
  $("folder-path").value = folder.path;
  $("folder-up").disabled = !folder.parent;
  $("entries").replaceChildren(...entries.map(row));
  $("places").replaceChildren(
    ...folder.places.map(({ name, path }) =>
      Object.assign(
        button(name, () => go(path), "quiet"),
        { ariaCurrent: path === folder.path },
      ),
    ),
  );
  const empty = wantsFolder ? "There are no folders inside this one." : "There are no videos or photos in this folder.";
  const unlisted = `${number(folder.unlisted)} more are not listed. Type a file's path above, or open the whole folder.`;
  $("listing-note").textContent = !entries.length ? empty : folder.unlisted ? unlisted : "";
  $("listing").scrollTop = 0;
  if (hadFocus) ($("entries").querySelector("button, input") ?? $("folder-up")).focus();
  showActions();
}

async function go(path) {
  listing.abort();
  const { signal } = (listing = new AbortController());
  try {
    folder = await call("folder", { path }, signal);
    localStorage.folder = folder.path;
    if (folder.file && !wantsFolder) finish([...picked.add(folder.file)]);
    else showFolder();
    return true;
  } catch (error) {
    if (signal.aborted) return true;
    $("entries").replaceChildren();
    $("listing-note").textContent = sentence(error.message);
    $("take-folder").disabled = true;
    return false;
  }
}

function finish(paths) {
  answer = paths;
  $("chooser").close();
}

async function open(title, start) {
  answer = null;
  picked.clear();
  $("chooser-title").textContent = title;
  $("entries").replaceChildren();
  $("listing-note").textContent = "Reading the folder…";
  showActions();
  $("chooser").showModal();
  $("folder-path").focus();
  const closed = new Promise((resolve) => ($("chooser").onclose = resolve));
  if (!(await go(start ?? localStorage.folder ?? ""))) await go("");
  await closed;
  return answer;
}

// Each gives null if the user cancels.
export function chooseFiles() {
  wantsFolder = false;
  return open("Choose videos or photos");
}

export async function chooseFolder(start) {
  wantsFolder = true;
  return (await open("Where should results go?", start))?.[0] ?? null;
}

export function startChooser() {
  $("chooser-close").onclick = () => finish(null);
  $("take-files").onclick = () => finish([...picked]);
  $("take-folder").onclick = () => finish([folder.path]);
  $("folder-up").onclick = () => go(folder.parent);
  $("folder-path").onkeydown = onEnter(() => go($("folder-path").value));
}
