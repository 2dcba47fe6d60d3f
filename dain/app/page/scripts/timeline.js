// The whole clip as a strip of pictures, with its cuts, the chosen part, and the moment to preview.
import { $, make } from "./dom.js";
import { chosenOptions, on, setClipOptions, state, tell } from "./state.js";
import { clock, counted, parseClock } from "./words.js";

export const PART = ["start", "end"];
const SNAP_PIXELS = 7;
const MARKS = { start: "part-start", end: "part-end", moment: "playhead" };

const times = { start: 0, end: 0, moment: 0 };
let length = 0;
let step = 0; // One frame.
let cuts = [];

export const moment = () => times.moment;

const within = (value, low, high) => Math.max(low, Math.min(value, high));

function place(node, seconds, property = "--at") {
  node.style.setProperty(property, length ? within(seconds / length, 0, 1) : 0);
  return node;
}

function draw() {
  $("timeline").classList.toggle("empty", !length);
  times.moment = within(times.moment, times.start, times.end);
  for (const [name, id] of Object.entries(MARKS)) {
    const [ariaValueNow, ariaValueText] = [times[name].toFixed(3), clock(times[name])];
    Object.assign(place($(id), times[name]), { ariaValueMin: 0, ariaValueMax: length, ariaValueNow, ariaValueText });
  }
  place($("before"), times.start);
  place($("after"), times.end);
}

function showPart() {
  const { start, end } = chosenOptions();
  times.start = within(parseClock(start) ?? 0, 0, length);
  times.end = within(parseClock(end) ?? length, times.start, length);
  Object.assign($("from"), { value: start ?? "", placeholder: clock(0) });
  Object.assign($("to"), { value: end ?? "", placeholder: clock(length) });
  $("whole-clip").hidden = !(start || end);
  draw();
}

function move(name, seconds) {
  const limits = {
    start: [0, times.end - 2 * step],
    end: [times.start + 2 * step, length],
    moment: [times.start, times.end],
  };
  times[name] = within(seconds, ...limits[name]);
  if (name !== "moment") $(name === "start" ? "from" : "to").value = clock(times[name], 3);
  draw();
}

// Times are rounded down, so that a part which starts on a cut has the new shot's first frame, and one that ends there has not.
function commit(name) {
  if (name === "moment") return tell("moment");
  const isEdge = name === "start" ? times.start < step / 2 : times.end > length - step / 2;
  if (name === "start") times.moment = times.start;
  setClipOptions({ [name]: isEdge ? "" : clock(times[name], 3) });
}

function startDrag(event) {
  if (event.button !== 0 || !length) return;
  const name = PART.find((each) => event.target === $(MARKS[each])) ?? "moment";
  const { left, width } = $("track").getBoundingClientRect();
  const timeAt = (x) => ((x - left) / width) * length;
  const grip = name === "moment" ? 0 : times[name] - timeAt(event.clientX);
  const follow = ({ clientX }) => {
    const seconds = timeAt(clientX) + grip;
    const nearest = cuts.reduce(
      (best, cut) => (Math.abs(cut - seconds) < Math.abs(best - seconds) ? cut : best),
      Infinity,
    );
    move(name, Math.abs(nearest - seconds) < (SNAP_PIXELS / width) * length ? nearest : seconds);
  };
  $("track").setPointerCapture(event.pointerId);
  $("track").onpointermove = follow;
  $("track").onlostpointercapture = () => {
    $("track").onpointermove = null;
    commit(name);
  };
  follow(event);
}

function onKey(name, event) {
  const [now, stride] = [times[name], event.shiftKey ? step : Math.max(step, length / 100)];
  const seconds = {
    ArrowLeft: now - stride,
    ArrowRight: now + stride,
    PageUp: cuts.findLast((cut) => cut < now - step / 2) ?? 0,
    PageDown: cuts.find((cut) => cut > now + step / 2) ?? length,
    Home: 0,
    End: length,
  }[event.key];
  if (seconds === undefined) return;
  event.preventDefault();
  move(name, seconds);
  commit(name);
}

export function resetTimeline() {
  times.moment = length = 0;
  $("filmstrip").replaceChildren();
  showPreviewed(0, 0);
  showCuts({ times: [], reached: 0 }, false);
  showPart();
}

export function setLength(seconds, rate) {
  if (seconds === length) return;
  [length, step] = [seconds, 1 / rate];
  showPart();
}

export function showNearEnd(seconds) {
  move("moment", times.end - seconds);
}

export function addToFilmstrip({ index, count, picture }) {
  if (index === 0) $("filmstrip").replaceChildren();
  $("filmstrip").style.setProperty("--count", count);
  $("filmstrip").append(make("img", { src: picture, alt: "" }));
}

export function showPreviewed(from, until) {
  place(place($("previewed"), from), until, "--until");
}

export function showCuts(search, isRunning) {
  cuts = search.times;
  $("cuts").replaceChildren(
    ...cuts.map((cut) => place(make("i", { title: `A new shot begins at ${clock(cut)}` }), cut)),
  );
  const found = cuts.length ? counted(cuts.length, "cut") : "No cuts";
  const isPaused = !isRunning && !search.isComplete && search.reached > 0;
  let status = isRunning ? `Looking for cuts… ${Math.floor((100 * search.reached) / length)}%` : "";
  if (search.isComplete) status = cuts.length ? `${found}, which dain will not blend across` : "One shot, with no cuts";
  if (isPaused) status = `${found} in the first ${clock(search.reached, 0)}`;
  $("cut-status").textContent = status;
  $("cut-status").classList.toggle("some", cuts.length > 0);
  $("more-cuts").hidden = !isPaused;
}

export function startTimeline() {
  $("track").onpointerdown = startDrag;
  for (const [name, id] of Object.entries(MARKS)) $(id).onkeydown = (event) => onKey(name, event);
  $("from").onchange = ({ target }) => setClipOptions({ start: target.value.trim() });
  $("to").onchange = ({ target }) => setClipOptions({ end: target.value.trim() });
  $("whole-clip").onclick = () => setClipOptions({ start: "", end: "" });
  on("settings", () => state.clip && showPart());
}
