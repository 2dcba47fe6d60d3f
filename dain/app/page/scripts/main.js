// Starts the page's parts, and chooses the view.
import { startAdding } from "./adding.js";
import { call } from "./api.js";
import { startChooser } from "./chooser.js";
import { startClips } from "./clips.js";
import { connect, disconnect } from "./connection.js";
import { $ } from "./dom.js";
import { setEditorInSight, startEditor } from "./editor.js";
import { showMachine } from "./machine.js";
import { startMoreOptions } from "./more-options.js";
import { showTrouble } from "./notes.js";
import { startPreview } from "./preview.js";
import { startPurposes } from "./purposes.js";
import { startQueue } from "./queue.js";
import { on, state } from "./state.js";
import { startSummary } from "./summary.js";
import { startTimeline } from "./timeline.js";

let view = null;

function show(name) {
  if (name === view || view === "closed") return;
  for (const id of ["welcome", "editor", "queue", "closed"]) $(id).hidden = id !== name;
  $("to-clips").ariaCurrent = name === "queue" ? null : "page";
  $("to-queue").ariaCurrent = name === "queue" ? "page" : null;
  if (view) $(name).querySelector("h1").focus({ preventScroll: true }); // The control that had the focus has gone.
  scrollTo(0, 0);
  if (name === "queue") $("jobs").querySelector(".running, .waiting")?.scrollIntoView({ block: "nearest" });
  view = name;
  setEditorInSight(name === "editor");
}

const showView = () => show(location.hash === "#queue" ? "queue" : state.clips.size ? "editor" : "welcome");

async function quit() {
  disconnect();
  show("closed");
  $("top").hidden = $("banners").hidden = true;
  await call("quit");
}

// The secret is in a cookie by now, and has no place in the history or in a copied address.
history.replaceState(null, "", `/${location.hash}`);
addEventListener("unhandledrejection", (event) => showTrouble(event.reason));
on("trouble", showTrouble);

Object.assign(state, await call("setup"));
for (const start of [
  startPurposes,
  startMoreOptions,
  startSummary,
  startTimeline,
  startPreview,
  startChooser,
  startAdding,
  startClips,
  startEditor,
  startQueue,
])
  start();
on("clips", showView);
addEventListener("hashchange", showView);
$("quit").onclick = quit;
connect();
showMachine(); // This starts the worker, which imports torch while the user looks for a file.
