// Works out everything that is shown about the open clip, in the order in which the user needs it.
// A change cancels what is under way, and what it does not affect is not made again.
import { ask, call, stream } from "./api.js";
import { describe, describeWhole, factsOf } from "./clips.js";
import { $ } from "./dom.js";
import { drawCurtain, playPreview, resetPreview } from "./preview.js";
import { suggestLength } from "./purposes.js";
import { chosenOptions, jobRequest, on, state } from "./state.js";
import * as summary from "./summary.js";
import * as timeline from "./timeline.js";
import { fileSize, sentence } from "./words.js";

const SETTLING_MILLISECONDS = 120; // Keys repeat faster than this.
const SECONDS_BEFORE_THE_SEAM = 0.5;

let work = new AbortController();
let reading = new AbortController(); // Of the file itself, which goes on whatever the settings.
let isInSight = false;
let known = {}; // What is shown already, each with the key of the settings that it was made for.

const keyOf = (...things) => JSON.stringify(things);
const examine = (how, task, signal, at = 0) => how("clips/examine", { ...jobRequest(), task, at }, signal);

// Photos that are spread over a given length have no times of their own to choose from.
const hasTimeline = () => $("unreadable").hidden && !chosenOptions().seconds;

async function showFacts(clip, signal) {
  let facts = await describe(clip);
  signal.throwIfAborted();
  if (!facts.error) {
    $("clip-facts").textContent = factsOf(clip, facts);
    await resetPreview(facts);
    signal.throwIfAborted();
  }
  if (facts.isSkimmed) {
    drawCurtain(
      `Reading through all ${fileSize(clip.bytes)} once, before the preview. You need not wait for it to press Start.`,
    );
    facts = await describeWhole(clip, signal);
  }
  $("clip-facts").textContent = facts.error ? fileSize(clip.bytes) : factsOf(clip, facts);
  showUnreadable(facts.error);
  if (!facts.error) timeline.setLength(facts.seconds, facts.rate);
  if (!facts.error && clip.kind === "photos") suggestLength(facts.frames);
  return facts;
}

function showUnreadable(message) {
  $("unreadable").hidden = !message;
  $("preview").hidden = Boolean(message);
  $("timeline").hidden = !hasTimeline();
  if (!message) return;
  const isLonePhoto = state.clip.kind === "one photo" && /single image/.test(message);
  $("unreadable").classList.toggle("bad", !isLonePhoto);
  $("unreadable-title").textContent = isLonePhoto ? "Add a second photo" : "dain cannot use this";
  $("unreadable-text").textContent = sentence(message, state.clip.name);
}

async function showFilmstrip(signal) {
  if (known.filmstrip || !hasTimeline()) return;
  try {
    for await (const event of examine(stream, "filmstrip", signal)) timeline.addToFilmstrip(event);
    known.filmstrip = true;
  } catch {
    // The plan says what is wrong with the file or the options.
  }
}

async function showPreview(key, signal) {
  if (hasTimeline() && chosenOptions().loop && !known.isLoop) timeline.showNearEnd(SECONDS_BEFORE_THE_SEAM);
  known.isLoop = chosenOptions().loop;
  const moment = hasTimeline() ? timeline.moment() : 0;
  const wanted = keyOf(key, moment);
  if (known.preview === wanted) return showFilmstrip(signal);
  known.preview = null;
  drawCurtain("Making the preview…");
  let filmstrip;
  const events = examine(stream, "preview", signal, moment);
  const notices = await playPreview(events, signal, () => (filmstrip = showFilmstrip(signal)));
  summary.showNotices((known.plan.notices = [...known.plan.notices, ...notices]));
  known.preview = wanted;
  await filmstrip;
}

async function findCuts(plan, signal, goesOn) {
  const options = chosenOptions();
  const key = keyOf(options["no-cuts"], options["cut-sensitivity"], options["still-mask"], plan.wholeSeconds);
  if (known.cuts?.key !== key) known.cuts = { key, times: [], reached: 0 };
  const search = known.cuts;
  if (options["no-cuts"] || !hasTimeline()) return timeline.showCuts(search, false);
  try {
    if (search.isComplete || (search.hasPaused && !goesOn)) return;
    timeline.showCuts(search, true);
    for await (const { reached, isCut, isComplete } of examine(stream, "cuts", signal, search.reached)) {
      if (isCut && reached > search.reached) search.times.push(reached);
      timeline.showCuts(Object.assign(search, { reached: Math.max(reached, search.reached), isComplete }), true);
    }
    search.hasPaused = true;
  } catch {
    // The search covers the whole clip, so what stops it need not stop a job on a part.
  } finally {
    if (known.cuts === search) timeline.showCuts(search, false);
  }
}

async function showAll(signal, findsMoreCuts) {
  const destination = call("clips/destination", jobRequest(), signal).then(summary.showDestination);
  known.facts ??= showFacts(state.clip, (reading = new AbortController()).signal);
  const [facts] = await Promise.allSettled([known.facts, destination]);
  signal.throwIfAborted();
  if (facts.value?.error) return summary.showRefusal(null);
  $("timeline").hidden = !hasTimeline();
  await destination; // It is the first to refuse a wrong option.
  const key = keyOf(chosenOptions(), state.preferences.format);
  if (known.plan?.key !== key) summary.showWaiting(false);
  await new Promise((resolve) => setTimeout(resolve, known.plan ? SETTLING_MILLISECONDS : 0));
  signal.throwIfAborted();
  if (known.plan?.key !== key) known.plan = { key, ...(await examine(ask, "plan", signal)) };
  const { plan } = known;
  timeline.setLength(plan.wholeSeconds, plan.inputRate);
  summary.showPlan(plan);
  if (plan.estimate) summary.showEstimate(plan.estimate.seconds);
  await showPreview(key, signal);
  plan.estimate ??= await examine(ask, "estimate", signal);
  summary.showEstimate(plan.estimate.seconds);
  await findCuts(plan, signal, findsMoreCuts);
}

async function refresh(findsMoreCuts = false) {
  work.abort();
  if (!isInSight || !state.clip) return;
  const { signal } = (work = new AbortController());
  try {
    await showAll(signal, findsMoreCuts);
  } catch (error) {
    if (signal.aborted) return;
    known.plan = known.preview = null;
    summary.showRefusal(error.message);
    drawCurtain("No preview. The reason is above the Start button.", false);
    await showFilmstrip(signal);
  }
}

function openClip() {
  known = {};
  reading.abort();
  if (state.clip) {
    $("clip-name").textContent = state.clip.name;
    $("clip-facts").textContent = `Reading ${fileSize(state.clip.bytes)}…`;
    showUnreadable(null);
    drawCurtain("Reading the file…");
    resetPreview();
    timeline.resetTimeline();
    summary.showWaiting(true);
  }
  refresh();
}

// Out of sight, it leaves the machine to the queue.
export function setEditorInSight(value) {
  if (value === isInSight) return;
  isInSight = value;
  if (!value) {
    known.preview = null;
    if (known.plan) drawCurtain("Making the preview…");
  }
  refresh();
}

export function startEditor() {
  on("clip", openClip);
  on("reconnected", openClip);
  on("settings", () => refresh());
  on("moment", () => refresh());
  $("more-cuts").onclick = () => refresh(true);
}
