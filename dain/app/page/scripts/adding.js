// The ways in: the chooser, the example, and files that are dropped on the page.
import { call, upload } from "./api.js";
import { chooseFiles } from "./chooser.js";
import { openWhenListed } from "./clips.js";
import { $, button, make } from "./dom.js";
import { hideBanner, showBanner, showTrouble } from "./notes.js";
import { state } from "./state.js";
import { fileSize, sentence } from "./words.js";

const MAX_REMARKS = 5;

async function add(request) {
  hideBanner("remarks");
  const { ids, remarks } = await call("clips/add", request);
  if (remarks.length)
    showBanner(
      "remarks",
      ids.length ? "" : "caution",
      remarks.slice(0, MAX_REMARKS).map((text) => make("p", {}, sentence(text))),
    );
  if (ids.length) openWhenListed(ids[0]);
}

async function browse() {
  const paths = await chooseFiles();
  if (paths) await add({ paths });
}

const isMedia = (name) => !name.startsWith(".") && state.suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));

// Each file, with its name after that of its folder. As on the command line, folders within a folder do not count.
async function filesOf(entry) {
  const fileOf = (each) => new Promise((resolve, reject) => each.file(resolve, reject));
  if (entry instanceof File) return [{ names: [entry.name], file: entry }];
  const [reader, files] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    const wanted = batch.filter((each) => each.isFile && isMedia(each.name));
    for (const each of wanted) files.push({ names: [entry.name, each.name], file: await fileOf(each) });
  }
  return files;
}

async function receive(entries) {
  const files = (await Promise.all(entries.map(filesOf))).flat();
  if (!files.length) throw new Error("that folder has no videos or photos of its own; folders inside it do not count");
  const [drop, stop] = [crypto.randomUUID(), new AbortController()];
  const total = files.reduce((sum, { file }) => sum + file.size, 0);
  const bar = make("progress", { max: total || 1, value: 0, ariaLabel: "Copying" });
  const what = files.length === 1 ? files[0].file.name : `${files.length} files`;
  const text = `Copying ${what} (${fileSize(total)}). For large files, Choose files is quicker: it needs no copy.`;
  showBanner(
    drop,
    "",
    [make("p", {}, text), bar],
    button("Cancel", () => stop.abort(), "quiet"),
  );
  try {
    for (const { names, file } of files) {
      const before = bar.value;
      await upload(drop, names, file, (bytes) => (bar.value = before + bytes), stop.signal);
    }
    await add({ drop });
  } catch (error) {
    if (!stop.signal.aborted) throw error;
  } finally {
    hideBanner(drop);
    await call("drops/discard", { drop }); // Unless a clip uses it.
  }
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("drop-hint").hidden = event.type === "drop" || (event.type === "dragleave" && !event.relatedTarget);
  if (event.type !== "drop") return;
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const entries = items.map((item) =>
    item.webkitGetAsEntry()?.isDirectory ? item.webkitGetAsEntry() : item.getAsFile(),
  );
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  receive(entries).catch(showTrouble);
}

export function startAdding() {
  $("choose").onclick = $("add-more").onclick = browse;
  $("example").onclick = () => add({ example: true });
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag);
}
