// The list of chosen clips, what each one is, and which is open.
import { ask, call } from "./api.js";
import { $, icon, make } from "./dom.js";
import { on, state, tell } from "./state.js";
import { counted, duration, fileSize, joined, number, sentence } from "./words.js";

const rows = new Map();
const descriptions = new Map(); // Promises, by clip. A file that cannot be read has an `error`.
const inSight = new Set();
let wanted = sessionStorage.clip;
let isDescribing = false;

async function read(clip, maySkim, signal) {
  const facts = await ask("clips/describe", { clip: clip.id, maySkim }, signal).catch((error) => ({
    error: error.message,
  }));
  signal?.throwIfAborted();
  showInRow(clip, facts);
  return facts;
}

// Quick for any size of file, because a large one is only skimmed.
export function describe(clip) {
  if (!descriptions.has(clip.id)) descriptions.set(clip.id, read(clip, true));
  return descriptions.get(clip.id);
}

export const describeWhole = (clip, signal) => read(clip, false, signal);

export function factsOf(clip, facts) {
  const size = `${facts.width} × ${facts.height}`;
  if (clip.kind === "photos") return joined(counted(facts.frames, "photo"), size, fileSize(clip.bytes));
  return joined(
    size,
    `${number(facts.rate)} frames a second`,
    duration(facts.seconds),
    facts.isHdr && "HDR",
    facts.hasAlpha && "transparent",
    facts.sounds > 1 ? `${facts.sounds} sound tracks` : facts.sounds ? "with sound" : "no sound",
    facts.subtitles && "subtitles",
    fileSize(clip.bytes),
  );
}

function showInRow(clip, facts) {
  const row = rows.get(clip.id);
  if (!row) return;
  const [picture, , line] = row.children;
  const usual = () =>
    clip.kind === "photos"
      ? counted(facts.frames, "photo")
      : joined(duration(facts.seconds), `${number(facts.rate)} fps`);
  row.classList.toggle("bad", Boolean(facts.error || facts.isDamaged));
  row.title = facts.error ? sentence(facts.error, clip.name) : clip.name;
  picture.replaceChildren(
    facts.thumbnail ? make("img", { src: facts.thumbnail, alt: "", draggable: false }) : icon("warning"),
  );
  line.textContent = facts.error
    ? clip.kind === "one photo"
      ? "Needs a second photo"
      : "Cannot be used"
    : facts.isDamaged
      ? "Damaged"
      : usual();
}

// Only the rows that can be seen are read, and one at a time, so that a folder of thousands costs no more than a few.
async function describeThoseInSight() {
  if (isDescribing) return;
  isDescribing = true;
  for (let id; (id = [...inSight].find((each) => state.clips.has(each) && !descriptions.has(each)));) {
    await describe(state.clips.get(id));
  }
  isDescribing = false;
}

const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target.dataset.id);
  describeThoseInSight();
});

function newRow(clip) {
  const row = make(
    "li",
    { id: `clip-${clip.id}`, role: "option", ariaSelected: false, onclick: () => open(clip.id) },
    make("span", { className: "picture" }),
    make("span", { className: "name" }, clip.name),
    make("span", { className: "facts" }, fileSize(clip.bytes)),
  );
  row.dataset.id = clip.id;
  rows.set(clip.id, row);
  watcher.observe(row);
  return row;
}

function open(id) {
  if (id === state.clip?.id) return;
  rows.get(state.clip?.id)?.setAttribute("aria-selected", false);
  state.clip = state.clips.get(id) ?? null;
  if (state.clip) {
    sessionStorage.clip = id;
    rows.get(id).ariaSelected = true;
    rows.get(id).scrollIntoView({ block: "nearest", inline: "nearest" });
    $("clips").setAttribute("aria-activedescendant", `clip-${id}`);
    // The file may have been mended, or its disk plugged in, since the last try.
    if (rows.get(id).classList.contains("bad")) descriptions.delete(id);
  }
  tell("clip");
}

// The server's word of a new clip may come before its answer to the request, or after.
export function openWhenListed(id) {
  location.hash = "clips";
  if (state.clips.has(id)) open(id);
  else wanted = id;
}

function neighbour(direction) {
  return rows.get(state.clip?.id)?.[direction > 0 ? "nextElementSibling" : "previousElementSibling"]?.dataset.id;
}

function update({ changed, removed }) {
  const fallbacks = [wanted, state.clip?.id, neighbour(1), neighbour(-1), state.clips.keys().next().value];
  for (const id of removed.filter((each) => rows.has(each))) {
    watcher.unobserve(rows.get(id));
    rows.get(id).remove();
    for (const collection of [rows, descriptions, inSight]) collection.delete(id);
  }
  $("clips").append(...changed.filter((clip) => !rows.has(clip.id)).map(newRow));
  $("clip-count").textContent = counted(state.clips.size, "clip");
  $("editor").classList.toggle("several", state.clips.size > 1);
  open(fallbacks.find((id) => state.clips.has(id)));
  if (state.clips.has(wanted)) wanted = null;
}

function onKey(event) {
  const direction = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (event.key === "Delete") removeOpenClip();
  if (!direction) return;
  event.preventDefault();
  open(neighbour(direction) ?? state.clip.id);
}

const removeOpenClip = () => call("clips/remove", { ids: [state.clip.id] });

export function startClips() {
  on("clips", update);
  on("reconnected", () => descriptions.clear());
  $("clips").onkeydown = onKey;
  $("remove-clip").onclick = removeOpenClip;
  $("remove-all").onclick = () => call("clips/remove", { ids: [...state.clips.keys()] });
}
