// What a job will make, where it goes, how long it takes, and the button that starts it.
import { call } from "./api.js";
import { chooseFolder } from "./chooser.js";
import { $, copyButton, make } from "./dom.js";
import { findOption } from "./more-options.js";
import { errorNote, noticeList } from "./notes.js";
import { chosenOptions, on, saved, setClipOptions, setPreferences, state } from "./state.js";
import { capital, counted, duration, inFuture, joined, number, roughly, shortPath } from "./words.js";

let folder;
let ownNotices = [];

export function showWaiting(isNewClip) {
  $("outcome").classList.add("stale");
  if (isNewClip || $("outcome").querySelector(".note")) {
    $("outcome").replaceChildren(make("p", {}, "Working out what you will get…"));
    showNotices((ownNotices = []));
  }
  $("estimate").textContent = "Measuring…";
  $("start").disabled = false;
}

export function showDestination(destination) {
  folder = destination.folder;
  $("output-name").textContent = destination.name;
  Object.assign($("output-folder"), { textContent: shortPath(folder), title: folder });
  $("command").textContent =
    destination.command ?? "These are too many photos to name in a command. Open their folder instead.";
  $("copy-command").disabled = !destination.command;
}

export function showPlan(plan) {
  const { slow, ramp, fps, dedup, shutter } = chosenOptions();
  const rate = `${number(plan.rate)} frames a second`;
  let [change, unit] = [`${number(plan.inputRate)} → ${number(plan.rate)}`, " frames a second"];
  let detail = duration(plan.seconds);
  if (state.clip.kind === "photos") {
    [change, unit, detail] = [
      `${number(plan.inputFrames)} → ${number(plan.frames)}`,
      " pictures",
      joined(detail, rate),
    ];
  } else if (slow || ramp) {
    [change, unit, detail] = [`${duration(plan.inputSeconds)} → ${duration(plan.seconds)}`, "", rate];
  }
  $("outcome").classList.remove("stale");
  $("outcome").replaceChildren(
    make("p", { className: "headline" }, make("strong", {}, change), unit),
    make(
      "p",
      { className: "muted small" },
      joined(detail, state.clip.kind === "video" && counted(plan.frames, "frame")),
    ),
  );
  const addsNothing = fps && !(slow || ramp || dedup || shutter) && plan.rate < 1.01 * plan.inputRate;
  ownNotices = addsNothing
    ? [`This clip already has ${number(plan.inputRate)} frames a second, so it will be no smoother`]
    : [];
  showNotices(plan.notices);
}

// Later steps may find more to say than the plan did.
export function showNotices(notices) {
  ownNotices = [...new Set([...ownNotices, ...notices])];
  $("notices").replaceChildren(...(ownNotices.length ? [noticeList(ownNotices.map(inFuture), state.clip.name)] : []));
}

export function showEstimate(seconds) {
  $("estimate").textContent = `${capital(roughly(seconds))} on this computer`;
}

export function showRefusal(message) {
  const cures = { turnOn: (name) => setClipOptions({ [name]: true }), findOption };
  $("outcome").classList.remove("stale");
  $("outcome").replaceChildren(
    message
      ? errorNote(message, state.clip.name, cures)
      : make("p", { className: "muted" }, "There is nothing to make yet."),
  );
  showNotices((ownNotices = []));
  $("estimate").textContent = $("output-name").textContent = $("command").textContent = "–";
  $("start").disabled = true;
}

function showChoices() {
  $("format").options[0].text = state.clip?.kind === "photos" ? "Automatic" : "Like the original";
  $("format").value = state.preferences.format;
  $("reset-folder").hidden = !state.preferences.folder;
  Object.assign($("start-all"), { hidden: state.clips.size < 2, textContent: `Start all ${number(state.clips.size)}` });
}

async function start(clips) {
  $("settings").inert = true; // A double click must not make two jobs.
  try {
    await saved();
    await call("jobs/add", { clips, preferences: state.preferences });
    location.hash = "queue";
  } finally {
    setTimeout(() => ($("settings").inert = false), 100);
  }
}

export function startSummary() {
  $("format").append(
    new Option("", ""),
    ...Object.entries(state.formats).map(([format, label]) => new Option(label, format)),
  );
  $("format").onchange = ({ target }) => setPreferences({ format: target.value });
  $("change-folder").onclick = async () => {
    const chosen = await chooseFolder(folder);
    if (chosen) setPreferences({ folder: chosen });
  };
  $("reset-folder").onclick = () => setPreferences({ folder: "" });
  $("start").onclick = () => start([state.clip.id]);
  $("start-all").onclick = () => start([...state.clips.keys()]);
  copyButton($("copy-command"), () => $("command").textContent);
  for (const topic of ["settings", "clip", "clips"]) on(topic, showChoices);
}
